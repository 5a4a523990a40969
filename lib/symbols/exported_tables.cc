#include "lib/symbols/exported_tables.h"

namespace profd {
namespace {

constexpr size_t kMostTables = 64;  // Each holds a descriptor.
constexpr uint64_t kMostBytes = 16 * kMiB;

}  // namespace

void ExportedTables::Add(const std::string& key, TablePtr table) {
  const std::lock_guard lock(mutex_);
  std::erase_if(tables_, [&](const auto& entry) { return entry.first == key; });
  tables_.emplace_back(key, std::move(table));
  uint64_t bytes = 0;
  for (const auto& entry : tables_) bytes += entry.second->bytes();
  // One export makes up to two.
  for (; tables_.size() > kMostTables || (bytes > kMostBytes && tables_.size() > 2);
       tables_.pop_front()) {
    bytes -= tables_.front().second->bytes();
  }
}

TablePtr ExportedTables::Find(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [own_key, table] : tables_) {
    if (own_key == key) return table;
  }
  return nullptr;
}

}  // namespace profd
