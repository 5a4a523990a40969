#include "lib/recording/segment.h"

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

// A header and a block end in any number of tagged parts, of which none is defined yet.
void SkipParts(ByteReader& in) {
  while (!in.empty()) {
    in.Varint();
    in.String();
  }
}

}  // namespace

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
  header.events.resize(in.Count());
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
  SkipParts(in);
  if (!in.ok() || block.end < block.begin) {
    return Error{Code::kDataLoss, "a block is damaged"};
  }
  return block;
}

}  // namespace profd
