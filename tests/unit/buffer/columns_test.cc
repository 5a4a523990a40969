#include "lib/recording/columns.h"

#include <random>

#include "support/check.h"

namespace profd::test {
namespace {

TEST(Columns, PutAllWritesWhatPutDoes) {
  std::mt19937_64 random(1);
  std::array<ColumnWriter, 1> singly;
  std::array<ColumnWriter, 1> together;
  std::vector<uint64_t> all;
  for (int run = 0; run < 500; ++run) {
    std::vector<uint64_t> values(random() % 300);
    const uint64_t least_shift = random() % 2 == 0 ? 56 + random() % 2 : 0;
    for (uint64_t& value : values) {
      value = random() >> (least_shift + random() % (64 - least_shift));
      singly[0].Put(value);
      all.push_back(value);
    }
    if (random() % 4 == 0) {
      for (const uint64_t value : values) together[0].Put(value);
    } else {
      together[0].PutAll(values);
    }
  }
  const std::string packed = PackColumns(together);
  EXPECT_TRUE(packed == PackColumns(singly));

  std::string storage;
  std::array<ColumnReader, 1> readers;
  Must(UnpackColumns(packed, storage, readers));
  for (const uint64_t value : all) ASSERT_EQ(readers[0].Get(), value);
  EXPECT_TRUE(FullyRead(readers));
}

TEST(Columns, TheFirstRecordsUnpackAloneAtAnySize) {
  std::mt19937_64 random(2);
  for (const size_t size : {0, 1, 59, 32768, 300'000}) {
    for (const size_t integers : {0, 100'000}) {
      std::string records(size, 0);
      for (char& byte : records) byte = static_cast<char>(random() % 16);
      std::array<ColumnWriter, 2> columns;
      columns[0].Append(records);
      for (size_t i = 0; i < integers; ++i) columns[1].Put(random());
      const std::string packed = PackColumns(columns);
      EXPECT_TRUE(Must(UnpackFirstRecords(packed, columns.size())) == records) << size;
      if (size < 32768) continue;
      EXPECT_FALSE(UnpackFirstRecords(packed.substr(0, size / 4), columns.size()).ok()) << size;
    }
  }
}

}  // namespace
}  // namespace profd::test
