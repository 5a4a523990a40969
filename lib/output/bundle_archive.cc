#include "lib/output/bundle_archive.h"

#include <archive.h>
#include <archive_entry.h>
#include "lib/base/bytes.h"
#include "lib/recording/framing.h"

namespace profd {

class BundleArchive::FileSink final : public Sink {
 public:
  FileSink(BundleArchive& archive, const std::string& path) : archive_(archive), path_(path) {}

  void ExpectSize(uint64_t bytes) override {
    if (written_ == 0) size_ = bytes;
  }

  Status Write(std::string_view bytes) override {
    if (bytes.empty()) return {};
    if (size_ && written_ == 0) PROFD_TRY(archive_.BeginFile(path_, *size_));
    written_ += bytes.size();
    if (size_) return written_ <= *size_ ? archive_.WriteContent(bytes) : WrongSize();
    held_ += bytes;
    return {};
  }

  Status Finish() {
    if (size_ && *size_ != written_) return WrongSize();
    if (size_ && written_ > 0) return {};
    PROFD_TRY(archive_.BeginFile(path_, held_.size()));
    return archive_.WriteContent(held_);
  }

 private:
  Error WrongSize() const { return {Code::kInternal, path_ + " does not have its announced size"}; }

  BundleArchive& archive_;
  const std::string& path_;
  std::optional<uint64_t> size_;
  uint64_t written_ = 0;
  std::string held_;
};

BundleArchive::BundleArchive(Sink& sink, Nanos wall_time)
    : sink_(sink), wall_time_(wall_time), archive_(archive_write_new()) {}

BundleArchive::~BundleArchive() {
  // Freeing closes the archive, and its last bytes would make an unfinished one look whole.
  sink_error_ = Error{Code::kCancelled, "the bundle was abandoned"};
  archive_write_free(archive_);
}

Result<std::unique_ptr<BundleArchive>> BundleArchive::Open(Sink& sink, Nanos wall_time) {
  std::unique_ptr<BundleArchive> bundle(new BundleArchive(sink, wall_time));
  archive* writer = bundle->archive_;
  if (writer == nullptr) return Error{Code::kResourceExhausted, "cannot start the bundle"};
  // It never reports a failure, after which libarchive would leak its buffers: Check does.
  const auto write = [](archive*, void* context, const void* bytes, size_t size) -> la_ssize_t {
    auto& self = *static_cast<BundleArchive*>(context);
    if (!self.sink_error_) {
      const std::string_view piece(static_cast<const char*>(bytes), size);
      self.checksum_ = Checksum(piece, self.checksum_);
      const Status status = self.sink_.Write(piece);
      if (!status.ok()) self.sink_error_ = status.error();
    }
    return static_cast<la_ssize_t>(size);
  };
  PROFD_TRY(bundle->Check(
      archive_write_set_format_gnutar(writer) == ARCHIVE_OK &&
      archive_write_add_filter_zstd(writer) == ARCHIVE_OK &&
      // The default level takes more of the daemon's memory.
      archive_write_set_filter_option(writer, nullptr, "compression-level", "1") == ARCHIVE_OK &&
      // Padding after the last frame is an error to zstd.
      archive_write_set_bytes_in_last_block(writer, 1) == ARCHIVE_OK &&
      archive_write_open(writer, bundle.get(), nullptr, write, nullptr) == ARCHIVE_OK));
  return bundle;
}

Status BundleArchive::AddFile(const std::string& path, const std::function<Status(Sink&)>& write) {
  FileSink file(*this, path);
  PROFD_TRY(write(file));
  return file.Finish();
}

Status BundleArchive::Finish() {
  PROFD_TRY(Check(archive_write_close(archive_) == ARCHIVE_OK));
  std::string seal(kBundleSeal);
  PutRaw(seal, Checksum(kBundleSeal, checksum_));
  return sink_.Write(seal);
}

Status BundleArchive::Check(bool succeeded) const {
  if (sink_error_) return *sink_error_;
  if (succeeded) return {};
  const char* why = archive_error_string(archive_);
  return Error{Code::kInternal, std::string("cannot write the bundle: ") +
                                    (why != nullptr ? why : "libarchive failed")};
}

Status BundleArchive::BeginFile(const std::string& path, uint64_t size) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  archive_entry_set_pathname(entry.get(), path.c_str());
  archive_entry_set_mode(entry.get(), AE_IFREG | 0600);
  archive_entry_set_size(entry.get(), static_cast<la_int64_t>(size));
  archive_entry_set_mtime(entry.get(), wall_time_ / kSecond, 0);
  return Check(archive_write_header(archive_, entry.get()) == ARCHIVE_OK);
}

Status BundleArchive::WriteContent(std::string_view bytes) {
  if (bytes.empty()) return {};
  return Check(archive_write_data(archive_, bytes.data(), bytes.size()) ==
               static_cast<la_ssize_t>(bytes.size()));
}

}  // namespace profd
