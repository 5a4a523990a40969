#include "daemon/lifecycle/stages.h"

#include <utility>

#include "lib/explain/summarizer.h"

namespace profd {

Result<std::unique_ptr<Stages>> Stages::Start(const Config& config) {
  std::unique_ptr<Stages> stages(new Stages(config));
  PROFD_TRY(stages->StartRecording(config));
  stages->StartKeeping(config);
  return stages;
}

Stages::~Stages() {
  backend_.reset();
  workloads_.reset();
  monitor_.reset();
  // Pending captures save what there is, and then the last block reaches the history.
  captures_.reset();
  if (recorder_) recorder_->Stop();
}

Status Stages::StartRecording(const Config& config) {
  PROFD_ASSIGN(const std::string worker_program, InstalledWorker());
  PROFD_ASSIGN(worker_, Worker::Start(worker_program));
  PROFD_ASSIGN(symbols_, SymbolStore::Open(config.state_dir, *worker_, config.symbols));
  const auto on_file = [this](const InspectedFile& file) { symbols_->OnFile(file); };
  PROFD_ASSIGN(inspector_, Inspector::Create(*worker_, {.on_file = on_file}));
  const auto summarize = [this](const Segment& segment) {
    Symbolizer names(segment.header->host.boot_id,
                     std::bind_front(&SymbolStore::HeldTable, symbols_.get()));
    return SummarizeSegment(segment, {}, names);
  };
  history_ = History::Open(config.state_dir, config.history, {.summarize = summarize});

  Recorder::Hooks hooks;
  hooks.on_block = [this](const auto& header, const auto& block, bool last) {
    history_->Add(header, block, last);
    symbols_->OnBlock(header, block, last);
    const Nanos before = std::exchange(history_charged_, history_->CpuTime());
    worker_->budget()->Charge(CostPart::kHistory, history_charged_ - before + TakeThreadCost());
  };
  hooks.on_jit = [this](const auto& process, bool ended) { symbols_->OnJit(process, ended); };
  hooks.on_kernel_symbols = [this] { symbols_->OnKernelSymbols(); };
  PROFD_ASSIGN(recorder_,
               Recorder::Start(config, *inspector_, worker_->budget(), std::move(hooks)));
  return {};
}

void Stages::StartKeeping(const Config& config) {
  timeline_.emplace(recorder_->host().boot_id,
                    std::vector<const SegmentSource*>{recorder_.get(), history_.get()});
  const auto flush = [this](Nanos until) { return recorder_->Flush(until); };
  captures_ = CaptureService::Start(
      config, {.timeline = &*timeline_, .flush = flush, .symbols = symbols_.get()});
  monitor_ = HostMonitor::Start(
      config.triggers, *captures_, [this](const Vitals& vitals) { recorder_->AddVitals(vitals); },
      [this] { return recorder_->GetStuckThreads(); });
  workloads_.emplace(HostRoots(), std::bind_front(&Recorder::AddWorkloads, recorder_.get()));
  backend_.reset(new Backend{config_, *recorder_, *timeline_, *history_, *symbols_, *captures_,
                             *monitor_, trimmer_});
}

Status Stages::Reconfigure(const Config& config) {
  PROFD_TRY(recorder_->Reconfigure(config));
  history_->Reconfigure(config.history);
  symbols_->Reconfigure(config.symbols);
  captures_->Reconfigure(config);
  monitor_->Reconfigure(config.triggers);
  config_.Set(config);
  return {};
}

}  // namespace profd
