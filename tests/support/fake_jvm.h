// The memory of a small HotSpot 17, which describes its own made-up layout.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>

#include "daemon/record/runtimes/jvm.h"
#include "lib/base/text.h"

namespace profd::test {

class FakeJvm final : public Memory {
 public:
  static constexpr uint64_t kBase = 0x10000;
  static constexpr uint64_t kStructs = kBase, kTypes = kBase + 8, kUnloads = kBase + 24;
  static constexpr uint64_t kInterpreter = 0x500000, kCallStubReturn = 0x600000;
  static constexpr uint64_t kStack = 0x700000, kNativeCaller = 0x800000;
  static constexpr uint64_t kHeap = kBase + 0x2800, kBlob = kHeap + 16, kCode = kBlob + 160;
  static constexpr uint64_t kSite = kCode + 8;

  struct Method {
    uint64_t address, constant_part, name, klass;
  };

  FakeJvm() { Describe(); }
  explicit FakeJvm(std::string_view image) : bytes(image) {}

  bool Read(uint64_t address, std::span<char> out) override {
    pages -= static_cast<int64_t>(1 + out.size() / 4096);
    const uint64_t at = address - kBase;
    if (pages < 0 || at > bytes.size() || out.size() > bytes.size() - at) return false;
    std::ranges::copy(std::string_view(bytes).substr(at, out.size()), out.begin());
    return true;
  }
  int64_t pages_left() const override { return pages; }

  template <typename T = uint64_t>
  void Put(uint64_t address, std::type_identity_t<T> value) {
    std::memcpy(&bytes.at(address - kBase), &value, sizeof value);
  }
  uint64_t Add(std::string_view content) {
    const uint64_t address = free_;
    bytes.replace(address - kBase, content.size(), content);
    free_ += content.size() / 8 * 8 + 8;
    return address;
  }
  uint64_t AddWords(std::initializer_list<uint64_t> words) {
    return Add({reinterpret_cast<const char*>(words.begin()), 8 * words.size()});
  }
  uint64_t AddSymbol(std::string_view text) {
    const uint64_t symbol = Add(std::string(6, '\1') + std::string(text));
    Put<uint16_t>(symbol + 4, text.size());
    return symbol;
  }

  // It has 8 bytecodes, of which the first 4 are on line 3 and the others on line 5.
  Method AddMethod(std::string_view class_name, std::string_view name) {
    const uint64_t klass = AddWords({AddSymbol(class_name), 0});
    const uint64_t symbol = AddSymbol(name);
    const uint64_t tags = Add(std::string(8, '\1'));
    const uint64_t pool = AddWords({tags, klass, 2 | 1ULL << 32, symbol, AddSymbol("Shop.java")});
    Put(klass + 8, pool);
    const uint64_t part = AddWords({pool, 5 | 1ULL << 32 | 8ULL << 48, 0, 0, 0x2203});
    return {AddWords({0, part}), part, symbol, klass};
  }

  // At kSite, `inlined` runs inside `outer`. Its frame has 4 words.
  void Compile(const Method& outer, const Method& inlined, int32_t id) {
    Put(kHeap + 8, 1);
    Put(kBlob, 240 | 112ULL << 32);
    Put(kBlob + 8, 4);
    Put(kBlob + 16, kCode);
    Put(kBlob + 24, outer.address);
    Put(kBlob + 32, id | 4ULL << 32);
    Put<int32_t>(kBlob + 44, 112);
    Put(kBlob + 48, kCode);
    Put(kBlob + 72, 128 | 128ULL << 32);
    Put(kBlob + 80, kBlob + 144);
    Put(kBlob + 112, 8 | 4ULL << 32);
    Put(kBlob + 128, outer.address);
    Put(kBlob + 136, inlined.address);
    Put(kBlob + 144, 0x06'02'01'01'01'00'00);
  }

  // From kStack on: the compiled frame, the interpreted frame of `caller`, and the call stub's.
  static std::string StackUnder(const Method& caller) {
    uint64_t words[40] = {};
    words[2] = kStack + 8 * 14;
    words[3] = kInterpreter;
    words[14 - 8] = caller.constant_part + 24 + 5;
    words[14 - 3] = caller.address;
    words[14 - 1] = kStack + 8 * 16;
    words[14] = kStack + 8 * 24;
    words[15] = kCallStubReturn;
    words[24 - 6] = kStack + 8 * 28;
    words[25] = kNativeCaller;
    return {reinterpret_cast<const char*>(words), sizeof words};
  }

  std::string bytes = std::string(0x3000, '\0');
  int64_t pages = 60'000;

 private:
  void Describe() {
    constexpr std::string_view kOffsets =
        "HeapBlock::Header 8 _used|CodeBlob 0 _size 4 _header_size 8 _frame_size "
        "12 _frame_complete_offset 16 _code_begin|nmethod 24 _method 32 _compile_id 36 _comp_level "
        "40 _orig_pc_offset 44 _scopes_pcs_offset 48 _verified_entry_point 72 _dependencies_offset "
        "76 _metadata_offset|CompiledMethod 56 _deopt_handler_begin 64 _deopt_mh_handler_begin "
        "80 _scopes_data_begin|Method 8 _constMethod|ConstMethod 0 _constants 8 _constMethod_size "
        "12 _flags 14 _code_size 16 _name_index|ConstantPool 0 _tags 8 _pool_holder 16 _length "
        "20 _source_file_name_index|Klass 0 _name|InstanceKlass 8 _constants|Symbol "
        "0 _hash_and_refcount 4 _length 6 _body|JavaCallWrapper 32 _anchor|JavaFrameAnchor "
        "0 _last_Java_sp 8 _last_Java_pc 16 _last_Java_fp|JavaThread 8 _osthread "
        "16 _current_pending_monitor 24 _stack_base 32 _stack_size|OSThread 0 _pthread_id|"
        "ObjectMonitor 0 _owner 8 _object|PerfDataPrologue 0 used 4 entry_offset|PerfDataEntry "
        "0 entry_length 4 name_offset 8 data_offset|GrowableArrayBase 0 _len|GrowableArray<int> "
        "8 _data|VirtualSpace 0 _low_boundary 8 _high_boundary|CodeHeap 0 _memory 16 _segmap "
        "24 _log2_segment_size|StubQueue 0 _stub_buffer 8 _buffer_limit|CollectedHeap "
        "0 _total_collections";
    std::vector<uint64_t> table;
    for (const std::string_view type : Split(kOffsets, '|')) {
      const auto words = Split(type, ' ');
      const uint64_t name = Add(words[0]);
      for (size_t i = 1; i < words.size(); i += 2) {
        const uint64_t offset = ParseInteger<uint64_t>(words[i]).value();
        table.insert(table.end(), {name, Add(words[i + 1]), 0, 0, offset, 0});
      }
    }
    const auto variable = [&](std::string_view type, std::string_view name, uint64_t value) {
      table.insert(table.end(), {Add(type), Add(name), 0, 1, 0, AddWords({value})});
    };
    const uint64_t heap = AddWords({kHeap, kHeap + 256, AddWords({0x03020100}), 6});
    variable("CodeCache", "_heaps", AddWords({1, AddWords({heap})}));
    variable("Abstract_VM_Version", "_vm_major_version", 17);
    variable("Abstract_VM_Version", "_vm_security_version", 0);
    variable("AbstractInterpreter", "_code", AddWords({kInterpreter, 4096}));
    variable("StubRoutines", "_call_stub_return_address", kCallStubReturn);
    variable("PerfMemory", "_prologue", 0);
    variable("Universe", "_collectedHeap", kUnloads);
    Put(kStructs, Add({reinterpret_cast<const char*>(table.data()), 8 * table.size()}));
    table.clear();
    for (const auto& [type, size] : {std::pair{"HeapBlock", 16U},
                                     {"nmethod", 112U},
                                     {"ConstMethod", 24U},
                                     {"ConstantPool", 24U}}) {
      table.insert(table.end(), {Add(type), 0, 0, 0, size});
    }
    Put(kTypes, Add({reinterpret_cast<const char*>(table.data()), 8 * table.size()}));
  }

  uint64_t free_ = kBase + 32;
};

}  // namespace profd::test
