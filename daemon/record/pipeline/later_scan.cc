#include "daemon/record/pipeline/later_scan.h"

#include "lib/base/units.h"

namespace profd {
namespace {

// Not the addresses of a program that is not position-independent, nor those that the kernel
// chooses when randomization is off.
bool IsRandomized(uint64_t address) {
  const auto near = [address](uint64_t start) { return address - start < 256 * kMiB; };
  return address >> 32 != 0 && !near(0x555555554000) && !near(0x7ffff0000000) &&
         !near(0xaaaaaaaa0000) && !near(0xfffff0000000);
}

uint64_t UserAddressOf(const RawSample& sample) {
  return sample.user_chain.empty() ? 0 : ChainAt(sample.user_chain, 0);
}

// With one file after another at an address, a later scan cannot tell which the sample ran in.
bool MayHaveBeenReplaced(const RawSample& sample, const Process& process) {
  return process.remaps ||
         CameLater(process.space.Find(UserAddressOf(sample)), sample, process.scanned);
}

// Keeps the mappings of the sample's moment, but for the huge pages that a scan found to be text.
void AdoptMovedText(const Process& process, PendingSample& pending) {
  const Mapping* own = pending.space.Find(process.text_at);
  const Mapping* text = process.space.Find(process.text_at);
  if (own != nullptr && own->binary->file->kind == BinaryKind::kAnonymous && text != nullptr &&
      text->binary->file->kind == BinaryKind::kFile &&
      !CameLater(text, pending.sample, process.scanned)) {
    pending.space.Map(*text);
  }
}

// A thread may have renamed itself between the sample and now, with a record or in a loss.
std::shared_ptr<const Thread> AsWhenSampled(const std::shared_ptr<const Thread>& now,
                                            const PendingSample& pending, ProcessModel& model) {
  const Thread& then = *pending.thread;
  if (then.name == now->name) return now;
  const bool had_name = then.process == now->process && !then.name.empty();
  if (had_name && (!pending.in_doubt || then.renamed >= model.blind_until())) return pending.thread;
  const Nanos time = pending.sample.time;
  const bool unsure = now->renamed > time || (had_name && time < model.blind_until());
  return unsure ? model.Unnamed(now->tid, now->process) : now;
}

}  // namespace

bool RunsIn(const RawSample& sample, const AddressSpace& space) {
  if (sample.user_chain.empty()) return space.size() == 0;
  return IsRandomized(UserAddressOf(sample)) && space.Find(UserAddressOf(sample)) != nullptr;
}

// What only the scan found is dated just before it.
bool CameLater(const Mapping* mapping, const RawSample& sample, Nanos scanned) {
  if (mapping == nullptr || mapping->binary->file->kind != BinaryKind::kFile) return false;
  return mapping->binary->mapped_at > sample.time && mapping->binary->mapped_at != scanned - 1;
}

bool ResolveByScan(PendingSample& pending, ProcessModel& model, Nanos drained, bool last_chance) {
  const RawSample& sample = pending.sample;
  const Process& before = *pending.thread->process;
  if (pending.awaits_text && before.text_at == 0) {  // The surveyor has given up.
    pending.lacks_text = true;
    pending.awaits_scan = false;
    return true;
  }
  Process* now = model.Find(sample.pid);
  if (now == &before && !last_chance &&
      (now->scanned <= sample.time || (now->ended == kNever && ProcessModel::AwaitsText(*now)))) {
    model.WantScan(*now, drained);
    return false;
  }

  const std::shared_ptr<const Thread>* thread =
      model.ThreadFor(sample.pid, sample.tid, sample.time);
  const bool read_since = thread != nullptr && now->known_since > sample.time &&
                          (now == &before || now->origin == ProcessOrigin::kFound);
  // If records since the sample are missing, what was read may have started after it.
  const bool blind = sample.time < model.blind_until();
  const bool confirmed = now == &before && pending.space.size() > 0;
  if (read_since &&
      (!blind || confirmed ||
       (RunsIn(sample, now->space) && pending.space.Find(UserAddressOf(sample)) == nullptr))) {
    pending.thread = AsWhenSampled(*thread, pending, model);
    if (!MayHaveBeenReplaced(sample, *now)) {
      pending.space = now->space;
      pending.scanned = now->scanned;
      pending.in_doubt = blind;
    } else if (pending.in_doubt || now != &before) {
      pending.space = {};
    } else {
      AdoptMovedText(*now, pending);
    }
  } else if (read_since || (!model.Trusts(before) && (before.remaps || pending.space.size() == 0 ||
                                                      !RunsIn(sample, pending.space)))) {
    pending.thread = ProcessModel::Nameless(sample.pid, sample.tid);
    pending.space = {};
  }
  pending.awaits_scan = false;
  return true;
}

}  // namespace profd
