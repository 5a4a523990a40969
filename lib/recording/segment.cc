#include "lib/recording/segment.h"

#include <algorithm>

#include "lib/base/bytes.h"
#include "lib/recording/stored_time.h"

namespace profd {
namespace {

Nanos ReadTime(ByteReader& in) {
  const Nanos time = in.Signed();
  if (AreStorableTimes({time})) return time;
  in.Fail();
  return 0;
}

constexpr size_t kMostParts = 64;

// A header ends in any number of tagged parts, of which none is defined yet.
void SkipParts(ByteReader& in) {
  while (!in.empty()) {
    in.Varint();
    in.String();
  }
}

}  // namespace

std::string_view Block::Part(PartTag tag) const {
  const auto found = std::ranges::find(parts, tag, &BlockPart::tag);
  return found != parts.end() ? found->bytes : std::string_view();
}

size_t Block::bytes() const {
  size_t total = sizeof(Block) + dictionary.size() + samples.size() + notes.size();
  for (const BlockPart& part : parts) total += sizeof part + part.bytes.size();
  return total;
}

std::string SerializeHeader(const SegmentHeader& header) {
  std::string out;
  const HostInfo& host = header.host;
  for (const std::string* text : {&host.boot_id, &host.hostname, &host.kernel_release,
                                  &host.architecture, &host.cpu_model, &host.kernel_build_id}) {
    PutString(out, *text);
  }
  PutVarint(out, host.memory_bytes);
  PutVarint(out, host.cpus_available);
  PutVarint(out, host.cpus_online);
  PutVarint(out, host.kernel_start);
  PutVarint(out, host.kernel_end);
  PutSigned(out, header.begin);
  PutSigned(out, header.wall_offset);
  PutSigned(out, header.run_started);
  PutVarint(out, header.events.size());
  for (const EventInfo& event : header.events) {
    PutString(out, event.name);
    PutVarint(out, event.type);
    PutVarint(out, event.config);
    PutVarint(out, event.frequency);
  }
  return out;
}

Result<SegmentHeader> ParseHeader(std::string_view bytes) {
  ByteReader in(bytes);
  SegmentHeader header;
  HostInfo& host = header.host;
  for (std::string* text : {&host.boot_id, &host.hostname, &host.kernel_release, &host.architecture,
                            &host.cpu_model, &host.kernel_build_id}) {
    *text = in.String();
  }
  host.memory_bytes = in.Varint();
  host.cpus_available = in.Varint();
  host.cpus_online = in.Varint();
  host.kernel_start = in.Varint();
  host.kernel_end = in.Varint();
  header.begin = ReadTime(in);
  header.wall_offset = ReadTime(in);
  header.run_started = ReadTime(in);
  header.events.resize(in.Index(kMostEvents + 1));
  for (EventInfo& event : header.events) {
    event.name = in.String();
    event.type = in.Varint();
    event.config = in.Varint();
    event.frequency = in.Varint();
  }
  SkipParts(in);
  if (!in.ok()) return Error{Code::kDataLoss, "a segment's header is damaged"};
  return header;
}

std::string SerializeBlock(const Block& block) {
  std::string out;
  PutSigned(out, block.begin);
  PutSigned(out, block.end);
  PutVarint(out, block.sample_count);
  PutString(out, block.dictionary);
  PutString(out, block.samples);
  PutString(out, block.notes);
  for (const BlockPart& part : block.parts) {
    PutVarint(out, static_cast<uint64_t>(part.tag));
    PutString(out, part.bytes);
  }
  return out;
}

Result<Block> ParseBlock(std::string_view bytes) {
  ByteReader in(bytes);
  Block block;
  block.begin = ReadTime(in);
  block.end = ReadTime(in);
  block.sample_count = in.Varint();
  block.dictionary = in.String();
  block.samples = in.String();
  block.notes = in.String();
  while (!in.empty() && block.parts.size() < kMostParts) {
    block.parts.push_back({static_cast<PartTag>(in.Varint()), std::string(in.String())});
  }
  if (!in.ok() || !in.empty() || block.end < block.begin) {
    return Error{Code::kDataLoss, "a block is damaged"};
  }
  return block;
}

}  // namespace profd
