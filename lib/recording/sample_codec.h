// A block's samples and notes, to and from bytes. docs/formats.md describes the encoding.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/recording/dictionary.h"
#include "lib/recording/hole.h"
#include "lib/recording/segment.h"
#include "lib/recording/text_poke.h"
#include "lib/recording/vitals.h"

namespace profd {

// Samples are in time order, and `stack` is the dictionary writer's stack number.
// `first_new_stack` is one past the highest number in earlier blocks.
std::string EncodeSamples(std::span<const Sample> samples, Nanos block_begin,
                          const std::vector<EventInfo>& events, uint32_t first_new_stack);
Status DecodeSamples(const Block& block, const std::vector<EventInfo>& events,
                     std::vector<Sample>& samples);

struct Notes {
  std::vector<Hole> holes;
  std::vector<Vitals> vitals;
  std::vector<TextPoke> text_pokes;  // Within the block's time, in order.
};

std::string EncodeNotes(const Notes& notes, Nanos block_begin);
Result<Notes> DecodeNotes(const Block& block);

// Execs are in time order, and within the block's time.
std::string EncodeExecs(std::span<const ExecCount> execs, Nanos block_begin);
Result<std::vector<ExecCount>> DecodeExecs(const Block& block);

}  // namespace profd
