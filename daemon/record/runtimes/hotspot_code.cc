#include "daemon/record/runtimes/hotspot_code.h"

#include <algorithm>

#include "daemon/record/runtimes/hotspot_numbers.h"
#include "lib/base/units.h"

namespace profd {
namespace {

constexpr size_t kMostInlined = 128;
constexpr uint32_t kLargestBlob = 64 * kMiB;
constexpr size_t kBytesPerScope = 96;

// A heap has a byte for each segment, which tells how many segments to go back towards the start of
// its block. 0 if the address is in none.
uint64_t FindBlobStart(const HotSpotReading& reading, uint64_t address) {
  constexpr int kMostHops = 512;
  constexpr uint8_t kFree = 0xff;
  for (const HotSpotLayout::Heap& heap : reading.layout.heaps) {
    if (address < heap.start || address >= heap.end) continue;
    uint64_t segment = (address - heap.start) >> heap.segment_shift;
    for (int hop = 0; hop < kMostHops; ++hop) {
      const std::string mark = reading.memory.Bytes(heap.segment_map + segment, 1);
      const auto back = FieldAt<uint8_t>(mark, 0);
      if (mark.empty() || back == kFree || back > segment) break;
      if (back == 0)
        return heap.start + (segment << heap.segment_shift) + reading.layout.block.bytes;
      segment -= back;
    }
  }
  return 0;
}

// Empty if its block is free.
std::string ReadHeader(const HotSpotReading& reading, uint64_t start) {
  const HotSpotLayout& layout = reading.layout;
  const std::string bytes =
      reading.memory.Bytes(start - layout.block.bytes, layout.block.bytes + layout.nmethod.bytes);
  return FieldAt<uint8_t>(bytes, layout.block.used) == 1 ? bytes.substr(layout.block.bytes) : "";
}

bool IsMethod(const HotSpotLayout& layout, std::string_view header) {
  return FieldAt<uint16_t>(header, layout.blob.header_size) == layout.nmethod.bytes;
}

bool IsUnchanged(const HotSpotReading& reading, const CodeBlob& blob) {
  const HotSpotLayout& layout = reading.layout;
  const std::string header = ReadHeader(reading, blob.start);
  const int32_t id = IsMethod(layout, header) ? FieldAt<int32_t>(header, layout.nmethod.id) : 0;
  return FieldAt<uint32_t>(header, layout.blob.size) == blob.size && id == blob.id;
}

void ReadSites(const HotSpotReading& reading, uint64_t start, uint64_t end, CodeBlob& blob) {
  constexpr size_t kSiteBytes = 16;
  const std::string bytes = reading.memory.Bytes(start, end - start);
  for (size_t at = 0; at + kSiteBytes <= bytes.size(); at += kSiteBytes) {
    const auto site = FieldAt<CodeBlob::Site>(bytes, at);
    const bool in_order = blob.sites.empty() || blob.sites.back().offset < site.offset;
    if (site.offset >= 0 && site.scope > 0 && in_order) blob.sites.push_back(site);
  }
  blob.sites.shrink_to_fit();
}

void ReadMethodPart(const HotSpotReading& reading, std::string_view header, CodeBlob& blob) {
  constexpr uint8_t kFullyOptimized = 4;
  const auto& fields = reading.layout.nmethod;
  const auto number = [&](uint32_t field) { return FieldAt<int32_t>(header, field); };
  blob.method = FieldAt(header, fields.method);
  blob.id = number(fields.id);
  blob.optimized = FieldAt<uint8_t>(header, fields.level) == kFullyOptimized;
  blob.original_pc = number(fields.original_pc);
  uint64_t tables = blob.start;
  if (reading.layout.version >= 25) {
    tables = FieldAt(header, fields.immutable_data);
    blob.entry = blob.code + FieldAt<uint16_t>(header, fields.entry);
    blob.deopt_handlers = {blob.start + number(fields.deopt),
                           blob.start + number(fields.deopt_handle)};
    blob.scopes = tables + number(fields.scopes);
    blob.metadata = FieldAt(header, fields.mutable_data) + number(fields.metadata);
  } else {
    blob.entry = FieldAt(header, fields.entry);
    blob.deopt_handlers = {FieldAt(header, fields.deopt), FieldAt(header, fields.deopt_handle)};
    blob.scopes = FieldAt(header, fields.scopes);
    blob.metadata = blob.start + number(fields.metadata);
  }
  ReadSites(reading, tables + number(fields.pcs), tables + number(fields.pcs_end), blob);
}

std::optional<CodeBlob> ReadBlob(const HotSpotReading& reading, uint64_t address) {
  constexpr uint32_t kMostFrameWords = 1 << 16;
  const HotSpotLayout& layout = reading.layout;
  CodeBlob blob{.start = FindBlobStart(reading, address)};
  const std::string header = blob.start != 0 ? ReadHeader(reading, blob.start) : "";
  blob.size = FieldAt<uint32_t>(header, layout.blob.size);
  if (address - blob.start >= blob.size || blob.size > kLargestBlob ||
      blob.start + blob.size < blob.start) {
    return std::nullopt;
  }
  blob.code = layout.version >= 25 ? blob.start + FieldAt<uint32_t>(header, layout.blob.code)
                                   : FieldAt(header, layout.blob.code);
  const auto words = FieldAt<uint32_t>(header, layout.blob.frame_size);
  blob.frame_bytes = words < kMostFrameWords ? 8 * uint64_t{words} : 0;
  blob.frame_complete =
      blob.code + std::max<int16_t>(FieldAt<int16_t>(header, layout.blob.frame_complete), 0);
  if (!IsMethod(layout, header)) return blob;
  ReadMethodPart(reading, header, blob);
  // HotSpot clears the method of code that nothing runs any more.
  return blob.method != 0 ? std::optional(std::move(blob)) : std::nullopt;
}

}  // namespace

std::vector<CodeBlob::Site>::const_iterator CodeBlob::SiteFrom(uint64_t address) const {
  return std::ranges::lower_bound(sites, static_cast<int64_t>(address - code), {},
                                  [](const Site& site) { return int64_t{site.offset}; });
}

bool CodeBlob::HasSiteAt(uint64_t address) const {
  const auto site = SiteFrom(address);
  return site != sites.end() && code + site->offset == address;
}

bool CodeBlob::MayPostdate(Nanos sample_time, uint64_t address, bool is_return_address) const {
  return replaced_other && known_since >= sample_time &&
         (!is_return_address || !HasSiteAt(address) ||
          std::ranges::count(shared_sites, address) > 0);
}

CodeBlob* HotSpotCode::Find(const HotSpotReading& reading, uint64_t address) {
  if (const auto known = blobs_.upper_bound(address);
      known != blobs_.end() && known->second.start <= address) {
    CodeBlob& blob = known->second;
    if (reading.gone || blob.checked_at == reading.time || IsUnchanged(reading, blob)) {
      blob.checked_at = reading.time;
      return &blob;
    }
    if (blob.method != 0) last_freed_ = reading.time;
  }
  std::optional<CodeBlob> blob = reading.gone ? std::nullopt : ReadBlob(reading, address);
  if (!blob) return nullptr;
  const uint64_t end = blob->start + blob->size;
  for (auto old = blobs_.upper_bound(blob->start);
       old != blobs_.end() && old->second.start < end;) {
    // What no sample has met since classes were unloaded has most likely gone with them.
    blob->replaced_other |= old->second.checked_at >= reading.quiet_since;
    for (const CodeBlob::Site& site : old->second.sites) {
      const uint64_t at = old->second.code + site.offset;
      if (blob->HasSiteAt(at)) blob->shared_sites.push_back(at);
    }
    old = blobs_.erase(old);
  }
  blob->known_since = blob->checked_at = reading.time;
  bytes_ += sizeof *blob + blob->sites.size() * sizeof(CodeBlob::Site);
  return &blobs_.emplace(end, *std::move(blob)).first->second;
}

std::span<const RuntimeFrame> HotSpotCode::FramesOf(const HotSpotReading& reading, CodeBlob& blob,
                                                    int32_t scope, Nanos sample_time) {
  if (!reading.Vouches(blob.known_since, sample_time)) return {};
  if (const auto known = blob.frames.find(scope); known != blob.frames.end()) return known->second;
  std::vector<RuntimeFrame> frames = ReadScope(reading, blob, scope, sample_time);
  if (frames.empty()) return {};
  bytes_ += kBytesPerScope + frames.size() * sizeof(RuntimeFrame);
  return blob.frames[scope] = std::move(frames);
}

// A scope is that of its caller, its method's place in the metadata, and its bytecode plus one.
std::vector<RuntimeFrame> HotSpotCode::ReadScope(const HotSpotReading& reading,
                                                 const CodeBlob& blob, int32_t scope,
                                                 Nanos sample_time) {
  constexpr size_t kMostScopeBytes = 15;
  std::vector<RuntimeFrame> frames;
  uint64_t method = blob.method;
  do {
    uint32_t bytecode = 0;
    if (scope != 0) {
      const std::string bytes = reading.memory.Bytes(blob.scopes + scope, kMostScopeBytes);
      HotSpotNumbers in(bytes, reading.layout.version);
      scope = static_cast<int32_t>(in.Unsigned());
      method = reading.memory.Get(blob.metadata + 8 * (uint64_t{in.Unsigned()} - 1));
      bytecode = std::max(in.Unsigned(), 1U) - 1;
      if (!in.ok() || frames.size() == kMostInlined) return {};
    }
    const JavaMethod* found = methods_.Find(reading, method, sample_time, true);
    if (found == nullptr) return {};
    frames.push_back(found->FrameAt(bytecode));
  } while (scope != 0);
  return method == blob.method ? frames : std::vector<RuntimeFrame>();
}

}  // namespace profd
