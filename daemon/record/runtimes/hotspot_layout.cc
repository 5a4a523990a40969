#include "daemon/record/runtimes/hotspot_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <unordered_map>

namespace profd {
namespace {

constexpr size_t kMostEntries = 4096;
constexpr size_t kMostPages = 1024;
constexpr size_t kLongestFieldName = 128;
constexpr uint64_t kLargestOffset = 8192;
constexpr uint32_t kMostHeaps = 4;

// The tables that HotSpot keeps for debuggers: each field's offset or address, and each type's
// size.
class Tables {
 public:
  Tables(Memory& memory, uint64_t structs, uint64_t types) : memory_(memory) {
    enum { kFieldBytes = 48, kFieldName = 8, kIsStatic = 24, kOffset = 32, kAddress = 40 };
    enum { kTypeBytes = 40, kSize = 32 };
    ForEach(structs, kFieldBytes, [&](uint64_t entry) {
      const bool is_static = static_cast<uint32_t>(Word(entry + kIsStatic)) != 0;
      values_[Text(Word(entry)) + "::" + Text(Word(entry + kFieldName))] =
          Word(entry + (is_static ? kAddress : kOffset));
    });
    ForEach(types, kTypeBytes,
            [&](uint64_t entry) { values_[Text(Word(entry))] = Word(entry + kSize); });
  }

  bool Has(const std::string& name) const { return values_.contains(name); }

  uint64_t Address(const std::string& name) {
    if (!Has(name)) lacking = name;
    return Has(name) ? values_[name] : 0;
  }

  // Or a size. A field has moved between classes, or been renamed, where there is an older name.
  uint16_t Offset(const std::string& name, const std::string& older = "") {
    const uint64_t offset = Address(Has(name) || older.empty() ? name : older);
    if (offset > kLargestOffset) lacking = name;
    return offset;
  }

  std::string lacking;

 private:
  template <typename Visit>
  void ForEach(uint64_t variable, uint64_t stride, Visit visit) {
    uint64_t entry = Word(variable);
    for (size_t i = 0; i < kMostEntries && Word(entry) != 0; ++i, entry += stride) visit(entry);
  }

  // From there to the end of its page.
  std::string_view From(uint64_t address) {
    const uint64_t page = address / Memory::kPageBytes * Memory::kPageBytes;
    if (!pages_.contains(page) && pages_.size() == kMostPages) return {};
    const auto [known, added] = pages_.try_emplace(page);
    if (added) known->second = memory_.Bytes(page, Memory::kPageBytes);
    return std::string_view(known->second).substr(std::min(address - page, known->second.size()));
  }

  uint64_t Word(uint64_t address) { return FieldAt(From(address), 0); }

  std::string Text(uint64_t address) {
    std::string text(From(address).substr(0, kLongestFieldName));
    if (text.find('\0') == text.npos)
      text += From(address + text.size()).substr(0, kLongestFieldName);
    return text.substr(0, text.find('\0'));
  }

  Memory& memory_;
  std::map<uint64_t, std::string> pages_;
  std::unordered_map<std::string, uint64_t> values_;
};

void ReadCodeOffsets(Tables& t, HotSpotLayout& layout) {
  const bool relative = layout.version >= 25;
  layout.block = {t.Offset("HeapBlock"), t.Offset("HeapBlock::Header::_used")};
  layout.blob = {t.Offset("CodeBlob::_size"), t.Offset("CodeBlob::_header_size"),
                 t.Offset("CodeBlob::_frame_size"), t.Offset("CodeBlob::_frame_complete_offset"),
                 t.Offset(relative ? "CodeBlob::_code_offset" : "CodeBlob::_code_begin")};
  auto& nmethod = layout.nmethod;
  nmethod.bytes = t.Offset("nmethod");
  nmethod.method = t.Offset("nmethod::_method", "CompiledMethod::_method");
  nmethod.id = t.Offset("nmethod::_compile_id");
  nmethod.level = t.Offset("nmethod::_comp_level");
  nmethod.original_pc = t.Offset("nmethod::_orig_pc_offset");
  nmethod.pcs = t.Offset("nmethod::_scopes_pcs_offset");
  if (relative) {
    nmethod.entry = t.Offset("nmethod::_verified_entry_offset");
    nmethod.deopt = t.Offset("nmethod::_deopt_handler_offset");
    nmethod.deopt_handle = t.Offset("nmethod::_deopt_mh_handler_offset");
    nmethod.pcs_end = nmethod.scopes = t.Offset("nmethod::_scopes_data_offset");
    nmethod.metadata = t.Offset("CodeBlob::_relocation_size");
    nmethod.immutable_data = t.Offset("nmethod::_immutable_data");
    nmethod.mutable_data = t.Offset("CodeBlob::_mutable_data");
  } else {
    nmethod.entry = t.Offset("nmethod::_verified_entry_point");
    nmethod.deopt = t.Offset("CompiledMethod::_deopt_handler_begin");
    nmethod.deopt_handle = t.Offset("CompiledMethod::_deopt_mh_handler_begin");
    nmethod.pcs_end = t.Offset("nmethod::_dependencies_offset");
    nmethod.scopes = t.Offset("CompiledMethod::_scopes_data_begin");
    nmethod.metadata = t.Offset("nmethod::_metadata_offset");
  }
}

void ReadMethodOffsets(Tables& t, HotSpotLayout& layout) {
  layout.method = {t.Offset("Method::_constMethod")};
  layout.const_method = {t.Offset("ConstMethod"),
                         t.Offset("ConstMethod::_constants"),
                         t.Offset("ConstMethod::_constMethod_size"),
                         t.Offset("ConstMethod::_flags._flags", "ConstMethod::_flags"),
                         t.Offset("ConstMethod::_code_size"),
                         t.Offset("ConstMethod::_name_index")};
  layout.pool = {t.Offset("ConstantPool"), t.Offset("ConstantPool::_tags"),
                 t.Offset("ConstantPool::_pool_holder"), t.Offset("ConstantPool::_length"),
                 t.Offset(layout.version >= 17 ? "ConstantPool::_source_file_name_index"
                                               : "InstanceKlass::_source_file_name_index")};
  layout.klass = {t.Offset("Klass::_name"), t.Offset("InstanceKlass::_constants")};
  layout.symbol = {t.Offset("Symbol::_length"),
                   t.Offset("Symbol::_hash_and_refcount", "Symbol::_refcount"),
                   t.Offset("Symbol::_body")};
}

void ReadThreadOffsets(Tables& t, HotSpotLayout& layout) {
  layout.call_wrapper = {
      t.Offset("JavaCallWrapper::_anchor"), t.Offset("JavaFrameAnchor::_last_Java_sp"),
      t.Offset("JavaFrameAnchor::_last_Java_pc"), t.Offset("JavaFrameAnchor::_last_Java_fp")};
  layout.thread = {t.Offset("Thread::_osthread", "JavaThread::_osthread"),
                   t.Offset("OSThread::_pthread_id")};
  MonitorLayout& monitors = layout.monitors;
  monitors.pending_monitor =
      t.Offset("JavaThread::_current_pending_monitor", "Thread::_current_pending_monitor");
  monitors.stack_base = t.Offset("JavaThread::_stack_base");
  monitors.stack_size = t.Offset("JavaThread::_stack_size");
  monitors.monitor_owner = t.Offset("ObjectMonitor::_owner");
  monitors.monitor_object = t.Offset("ObjectMonitor::_object");
  if (layout.version >= 21) {
    const uint16_t lock_stack = t.Offset("JavaThread::_lock_stack");
    monitors.lock_stack_top = lock_stack + t.Offset("LockStack::_top");
    monitors.lock_stack = lock_stack + t.Offset("LockStack::_base[0]");
  }
  if (layout.version >= 25) monitors.owner_id = t.Offset("JavaThread::_monitor_owner_id");
}

// It is among the counters that jstat shows. 0 with -XX:-UsePerfData.
uint64_t FindUnloadCounter(Tables& t, Memory& memory) {
  using namespace std::string_view_literals;
  const uint64_t start = memory.Get(t.Address("PerfMemory::_prologue"));
  const std::string counters =
      memory.Bytes(start, memory.Get<uint32_t>(start + t.Offset("PerfDataPrologue::used")));
  const uint32_t length = t.Offset("PerfDataEntry::entry_length");
  const uint32_t name = t.Offset("PerfDataEntry::name_offset");
  const uint32_t data = t.Offset("PerfDataEntry::data_offset");
  for (uint64_t at = FieldAt<uint32_t>(counters, t.Offset("PerfDataPrologue::entry_offset"));
       FieldAt<uint32_t>(counters, at + length) != 0;
       at += FieldAt<uint32_t>(counters, at + length)) {
    const uint64_t text = std::min(at + FieldAt<uint32_t>(counters, at + name), counters.size());
    if (std::string_view(counters).substr(text).starts_with("java.cls.unloadedClasses\0"sv)) {
      return start + at + FieldAt<uint32_t>(counters, at + data);
    }
  }
  return 0;
}

void ReadAddresses(Tables& t, Memory& memory, HotSpotLayout& layout) {
  const uint64_t list = memory.Get(t.Address("CodeCache::_heaps"));
  const auto count = memory.Get<uint32_t>(
      list + t.Offset("GrowableArrayBase::_len", "GenericGrowableArray::_len"));
  const uint64_t items = memory.Get(list + t.Offset("GrowableArray<int>::_data"));
  const uint32_t low = t.Offset("VirtualSpace::_low_boundary");
  for (uint64_t i = 0; i < std::min(count, kMostHeaps); ++i) {
    const uint64_t heap = memory.Get(items + 8 * i);
    const uint64_t space = heap + t.Offset("CodeHeap::_memory");
    layout.heaps.push_back(
        {memory.Get(space + low), memory.Get(space + t.Offset("VirtualSpace::_high_boundary")),
         memory.Get(heap + t.Offset("CodeHeap::_segmap") + low),
         memory.Get<uint32_t>(heap + t.Offset("CodeHeap::_log2_segment_size")) % 32});
  }
  const uint64_t queue = memory.Get(t.Address("AbstractInterpreter::_code"));
  layout.interpreter = memory.Get(queue + t.Offset("StubQueue::_stub_buffer"));
  layout.interpreter_size = queue + t.Offset("StubQueue::_buffer_limit");
  layout.call_stub_return = memory.Get(t.Address("StubRoutines::_call_stub_return_address"));
  layout.unloads = FindUnloadCounter(t, memory);
  if (layout.unloads == 0) {
    layout.unloads = memory.Get(t.Address("Universe::_collectedHeap")) +
                     t.Offset("CollectedHeap::_total_collections");
  }
}

}  // namespace

Result<HotSpotLayout> ReadHotSpotLayout(Memory& memory, uint64_t structs, uint64_t types) {
  const Error starting{Code::kUnavailable, "its JVM has not started"};
  Tables tables(memory, structs, types);
  HotSpotLayout layout;
  layout.version = memory.Get<int>(tables.Address("Abstract_VM_Version::_vm_major_version"));
  if (layout.version == 0) return starting;
  // Until then, that number was HotSpot's own.
  const bool before_9 = !tables.Has("Abstract_VM_Version::_vm_security_version");
  if (before_9 || std::ranges::count(std::array{11, 17, 21, 25}, layout.version) == 0) {
    return Error{Code::kUnimplemented,
                 fmt::format("it runs Java {}, and profd reads 11, 17, 21 and 25",
                             before_9 ? "8 or older" : std::to_string(layout.version))};
  }
  ReadCodeOffsets(tables, layout);
  ReadMethodOffsets(tables, layout);
  ReadThreadOffsets(tables, layout);
  ReadAddresses(tables, memory, layout);
  if (!tables.lacking.empty()) {
    return Error{Code::kUnimplemented, "its build of HotSpot does not describe " + tables.lacking};
  }
  if (layout.heaps.empty() || layout.interpreter == 0 || layout.call_stub_return == 0)
    return starting;
  return layout;
}

}  // namespace profd
