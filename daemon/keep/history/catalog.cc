#include "daemon/keep/history/catalog.h"

#include <endian.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sqlite3.h>

#include <array>
#include <memory>

#include "lib/base/file.h"
#include "lib/base/shortage.h"
#include "lib/recording/framing.h"
#include "lib/recording/stored_time.h"

namespace profd {
namespace {

// Version 2 has the table of version 1. It tells an older profd that the segments are newer.
constexpr uint32_t kCatalogVersion = 2;
constexpr uint32_t kApplicationId = 0x70726664;  // "prfd"

using Database = std::unique_ptr<sqlite3, decltype(&sqlite3_close)>;
using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

Error Failure(const Database& database) {
  const int code = sqlite3_extended_errcode(database.get());
  const int kind = code & 0xff;
  const Error failure{Code::kDataLoss, sqlite3_errmsg(database.get()),
                      kind == SQLITE_IOERR ? sqlite3_system_errno(database.get()) : 0};
  // Out of descriptors, SQLite cannot open its journal, or falls back to opening read-only.
  const bool passing = kind == SQLITE_BUSY || kind == SQLITE_CANTOPEN || kind == SQLITE_READONLY ||
                       kind == SQLITE_NOMEM || code == SQLITE_IOERR_NOMEM || IsShortage(failure);
  return {passing ? Code::kUnavailable : Code::kDataLoss, failure.message};
}

Result<Database> Connect(const std::string& path) {
  sqlite3* raw = nullptr;
  const int code = sqlite3_open_v2(path.c_str(), &raw, SQLITE_OPEN_READWRITE, nullptr);
  Database database(raw, sqlite3_close);
  if (code != SQLITE_OK) return Failure(database);
  return database;
}

Status Execute(const Database& database, const std::string& sql) {
  if (sqlite3_exec(database.get(), sql.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK) return {};
  return Failure(database);
}

Result<Statement> Prepare(const Database& database, const char* sql) {
  sqlite3_stmt* raw = nullptr;
  if (sqlite3_prepare_v2(database.get(), sql, -1, &raw, nullptr) != SQLITE_OK) {
    return Failure(database);
  }
  return Statement(raw, sqlite3_finalize);
}

// SQLite does not notice a changed value.
uint32_t RowChecksum(const SegmentInfo& row) {
  return Checksum(fmt::format("{} {} {} {} {} {} {}", row.sequence, row.boot_id, row.begin, row.end,
                              row.wall_offset, row.run_started, row.bytes));
}

// Reads the file's header directly, since opening a database may already write to it.
Status CheckVersion(const std::string& path) {
  constexpr off_t kUserVersionOffset = 60;
  PROFD_ASSIGN(const UniqueFd fd, OpenFile(path, O_RDONLY | O_NONBLOCK));
  std::array<uint32_t, 3> words{};  // The user version, the vacuum mode and the application ID.
  const ssize_t count = pread(fd.get(), words.data(), sizeof words, kUserVersionOffset);
  if (count < 0) return SystemError("cannot read " + path);
  if (count != sizeof words || be32toh(words[2]) != kApplicationId) {
    return Error{Code::kDataLoss, "it is not a catalog"};
  }
  const uint32_t version = be32toh(words[0]);
  if (version > kCatalogVersion) return NewerFormat(version, kCatalogVersion);
  return {};
}

Status Insert(const Database& database, const std::vector<SegmentInfo>& rows) {
  PROFD_ASSIGN(const Statement insert,
               Prepare(database, "INSERT OR REPLACE INTO segments VALUES (?,?,?,?,?,?,?,?)"));
  for (const SegmentInfo& row : rows) {
    sqlite3_bind_int64(insert.get(), 1, static_cast<int64_t>(row.sequence));
    sqlite3_bind_text(insert.get(), 2, row.boot_id.c_str(), -1, SQLITE_STATIC);
    int column = 3;
    for (const int64_t value : {row.begin, row.end, row.wall_offset, row.run_started,
                                static_cast<int64_t>(row.bytes), int64_t{RowChecksum(row)}}) {
      sqlite3_bind_int64(insert.get(), column++, value);
    }
    if (sqlite3_step(insert.get()) != SQLITE_DONE) return Failure(database);
    sqlite3_reset(insert.get());
  }
  return {};
}

}  // namespace

std::string SegmentInfo::FileName() const { return fmt::format("{:010}-{}.seg", sequence, begin); }

bool IsPassing(const Error& error) { return error.code == Code::kUnavailable || IsShortage(error); }

Result<std::vector<SegmentInfo>> ReadCatalog(const std::string& path) {
  PROFD_TRY(CheckVersion(path));
  PROFD_ASSIGN(const Database database, Connect(path));
  PROFD_ASSIGN(const Statement select,
               Prepare(database,
                       "SELECT sequence, boot_id, begin_ns, end_ns, wall_offset_ns,"
                       " run_started_ns, bytes, checksum FROM segments"));
  const auto number = [&](int column) { return sqlite3_column_int64(select.get(), column); };
  std::vector<SegmentInfo> rows;
  int code = SQLITE_OK;
  while ((code = sqlite3_step(select.get())) == SQLITE_ROW) {
    const auto* boot_id = reinterpret_cast<const char*>(sqlite3_column_text(select.get(), 1));
    if (sqlite3_errcode(database.get()) == SQLITE_NOMEM) return Failure(database);
    rows.push_back({static_cast<uint64_t>(number(0)), boot_id != nullptr ? boot_id : "", number(2),
                    number(3), number(4), number(5), static_cast<uint64_t>(number(6))});
    const SegmentInfo& row = rows.back();
    if (RowChecksum(row) != number(7) ||
        !AreStorableTimes({row.begin, row.end, row.wall_offset, row.run_started})) {
      return Error{Code::kDataLoss, "a row is damaged"};
    }
  }
  if (code != SQLITE_DONE) return Failure(database);
  return rows;
}

Status UpdateCatalog(const std::string& path, const std::vector<SegmentInfo>& added,
                     uint64_t first_sequence) {
  PROFD_TRY(CheckVersion(path));  // SQLite does not tell a missing file from a lack of descriptors.
  PROFD_ASSIGN(const Database database, Connect(path));
  PROFD_TRY(Execute(database, fmt::format("PRAGMA synchronous = NORMAL; BEGIN;"
                                          "PRAGMA user_version = {};"
                                          "DELETE FROM segments WHERE sequence < {}",
                                          kCatalogVersion, first_sequence)));
  PROFD_TRY(Insert(database, added));
  return Execute(database, "COMMIT");
}

Status RebuildCatalog(Disk& disk, const std::string& path, const std::vector<SegmentInfo>& all) {
  PROFD_TRY(disk.Remove(path));
  PROFD_TRY(disk.Remove(path + "-journal"));
  PROFD_TRY(disk.Open(path));  // SQLite would make it readable by all.
  PROFD_ASSIGN(const Database database, Connect(path));
  PROFD_TRY(Execute(database, fmt::format(R"(
      PRAGMA synchronous = NORMAL;
      BEGIN;
      PRAGMA application_id = {};
      PRAGMA user_version = {};
      CREATE TABLE segments (
        sequence INTEGER PRIMARY KEY, boot_id TEXT, begin_ns INTEGER, end_ns INTEGER,
        wall_offset_ns INTEGER, run_started_ns INTEGER, bytes INTEGER, checksum INTEGER))",
                                          kApplicationId, kCatalogVersion)));
  PROFD_TRY(Insert(database, all));
  return Execute(database, "COMMIT");
}

}  // namespace profd
