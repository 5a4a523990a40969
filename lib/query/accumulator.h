// Builds a Profile from parts, in bounded memory.
#pragma once

#include <memory>
#include <vector>

#include "lib/query/profile.h"
#include "lib/query/resampling.h"

namespace profd {

// Half a million samples fit however they differ, and the result fits in a 64 MiB message.
inline constexpr ProfileSize kProfileLimit = {
    .rows = 600'000, .nodes = 1'500'000, .text_bytes = size_t{32} << 20};

// Each Intern returns the part's index, and adds the part if it is new.
class Accumulator {
 public:
  explicit Accumulator(const ProfileSize& limit = kProfileLimit);
  Accumulator(const Accumulator&) = delete;
  ~Accumulator();

  uint32_t InternBinary(Profile::Binary binary);
  uint32_t InternFunction(Profile::Function function);
  uint32_t InternTask(Profile::Task task);
  uint32_t InternNode(uint32_t parent, uint32_t function);
  void Add(const Profile::Row& row);

  bool full() const;

  // Call it after each row. True if it had to resample, which voids all indexes.
  bool ShrinkIfFull();

  // For what is not interned: events, hosts and time.
  Profile& profile() { return profile_; }
  const Profile& profile() const { return profile_; }

 private:
  struct Indexes;

  ProfileSize limit_;
  size_t text_bytes_ = 0;
  Profile profile_;
  std::unique_ptr<Indexes> indexes_;
};

// Adds another profile's rows to an accumulator, with the parts that they refer to.
class RowCopier {
 public:
  RowCopier(const Profile& source, Accumulator& target);

  // The row's event and slice, and its task's host, must already be the target's.
  void Copy(Profile::Row row);

  // After the target has shrunk.
  void ForgetIndexes();

 private:
  uint32_t CopyFunction(uint32_t index);
  uint32_t CopyNode(uint32_t index);

  const Profile& source_;
  Accumulator& target_;
  std::vector<uint32_t> tasks_;
  std::vector<uint32_t> functions_;
  std::vector<uint32_t> nodes_;
  std::vector<uint32_t> path_;
};

}  // namespace profd
