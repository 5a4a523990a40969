#include "lib/output/bundle_unpacker.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "lib/base/text.h"
#include "lib/output/bundle_archive.h"
#include "lib/output/bundle_index.h"

namespace profd {
namespace {

constexpr uint64_t kLargestBundle = 8 * kGiB;  // As a file, and for as much as is unpacked.
constexpr size_t kPieceBytes = 128 * kKiB;
constexpr std::string_view kZstdMagic = "\x28\xb5\x2f\xfd";
// The CRC-32 of any bytes that end in their own CRC-32.
constexpr uint32_t kChecksumOfSealed = 0x2144df1c;

Error BundleTooLarge() { return TooLarge("it has, or unpacks to,", FormatSize(kLargestBundle)); }

bool EndsInSeal(int fd, off_t size) {
  std::string end(kBundleSeal.size(), '\0');
  const off_t at = size - static_cast<off_t>(kBundleSeal.size() + sizeof(uint32_t));
  return at > 0 && pread(fd, end.data(), end.size(), at) > 0 && end == kBundleSeal;
}

}  // namespace

Error DamagedBundle(std::string_view how) {
  return {Code::kDataLoss, fmt::format("the bundle is damaged: {}; get another copy", how)};
}

Error NotABundle(std::string_view why) {
  return {
      Code::kFailedPrecondition,
      fmt::format("this is not a bundle: {}. `profctl snapshot -o FILE.tar.zst` writes one", why)};
}

// The tar inside. libarchive would also unpack nested layers, and without any limit.
class BundleUnpacker::Stream {
 public:
  explicit Stream(int fd) : fd_(fd) {}

  Status Open() {
    struct stat file{};
    if (fstat(fd_, &file) != 0 || !context_) return SystemError("cannot read it");
    if (S_ISDIR(file.st_mode)) return NotABundle("it is a directory, so name the .tar.zst file");
    if (static_cast<uint64_t>(file.st_size) > kLargestBundle) return BundleTooLarge();
    sealed_ = EndsInSeal(fd_, file.st_size);
    PROFD_TRY(Fill());
    const std::string_view start(packed_.data(), in_.size);
    if (start.empty()) return NotABundle("it is empty");
    if (start.starts_with("PERFILE2"))
      return NotABundle("it is a perf.data file, which perf reads");
    if (start.starts_with(kZstdMagic)) return {};
    return sealed_ ? DamagedBundle("its first bytes are wrong") : NotABundle("it is no .tar.zst");
  }

  bool sealed() const { return sealed_; }

  // Empty at the end.
  Result<std::string_view> Next() {
    ZSTD_outBuffer out{unpacked_.data(), unpacked_.size(), 0};
    while (out.pos == 0) {
      if (in_.pos == in_.size) PROFD_TRY(Fill());
      if (in_.size == 0 && between_frames_) break;
      const size_t result = ZSTD_decompressStream(context_.get(), &out, &in_);
      if (ZSTD_isError(result) != 0) return DamagedBundle("it cannot be unpacked");
      between_frames_ = result == 0;
      if (in_.size == 0 && out.pos == 0) return DamagedBundle("it is cut short");
    }
    unpacked_bytes_ += out.pos;
    if (unpacked_bytes_ > kLargestBundle) return BundleTooLarge();
    return std::string_view(unpacked_.data(), out.pos);
  }

  Status Finish() {
    if (!sealed_) {
      for (std::string_view piece = " "; !piece.empty();) {
        PROFD_ASSIGN(piece, Next());
      }
      return {};
    }
    while (in_.size > 0) PROFD_TRY(Fill());
    if (checksum_ != kChecksumOfSealed) return DamagedBundle("it does not match its checksum");
    return {};
  }

 private:
  Status Fill() {
    in_ = {packed_.data(), 0, 0};
    while (in_.size < packed_.size()) {
      const ssize_t count =
          TEMP_FAILURE_RETRY(read(fd_, packed_.data() + in_.size, packed_.size() - in_.size));
      if (count < 0) return SystemError("cannot read it");
      if (count == 0) break;
      in_.size += count;
    }
    checksum_ = Checksum({packed_.data(), in_.size}, checksum_);
    packed_bytes_ += in_.size;
    return packed_bytes_ > kLargestBundle ? BundleTooLarge() : Status();
  }

  int fd_;
  bool sealed_ = false;
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::string packed_ = std::string(kPieceBytes, '\0');
  std::string unpacked_ = std::string(kPieceBytes, '\0');
  ZSTD_inBuffer in_{};
  bool between_frames_ = false;
  uint32_t checksum_ = 0;
  uint64_t packed_bytes_ = 0;
  uint64_t unpacked_bytes_ = 0;
};

BundleUnpacker::BundleUnpacker(int fd)
    : stream_(std::make_unique<Stream>(fd)), archive_(archive_read_new()) {}

BundleUnpacker::~BundleUnpacker() { archive_read_free(archive_); }

Result<std::unique_ptr<BundleUnpacker>> BundleUnpacker::Open(int fd) {
  std::unique_ptr<BundleUnpacker> unpacker(new BundleUnpacker(fd));
  if (unpacker->archive_ == nullptr) return SystemError("cannot read it", ENOMEM);
  PROFD_TRY(unpacker->stream_->Open());
  const auto read = [](archive*, void* context, const void** bytes) -> la_ssize_t {
    auto& self = *static_cast<BundleUnpacker*>(context);
    const Result<std::string_view> piece = self.stream_->Next();
    if (!piece.ok()) {
      self.stream_error_ = piece.error();
      return ARCHIVE_FATAL;
    }
    *bytes = piece->data();
    return std::ssize(*piece);
  };
  if (archive_read_support_format_tar(unpacker->archive_) != ARCHIVE_OK ||
      archive_read_open(unpacker->archive_, unpacker.get(), nullptr, read, nullptr) != ARCHIVE_OK) {
    if (unpacker->stream_error_ || unpacker->sealed()) return unpacker->Failure();
    return NotABundle("it has no tar archive inside");
  }
  return unpacker;
}

Result<std::optional<BundleUnpacker::File>> BundleUnpacker::Next() {
  while (true) {
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(archive_, &entry);
    if (status == ARCHIVE_EOF) return std::nullopt;
    // A warning is about a name that does not fit the locale.
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return Failure();
    const auto size = static_cast<uint64_t>(archive_entry_size(entry));
    if (size > kLargestBundle - declared_bytes_) return BundleTooLarge();
    declared_bytes_ += size;
    const char* path = archive_entry_pathname(entry);
    if (path != nullptr && archive_entry_filetype(entry) == AE_IFREG) return File{path, size};
  }
}

Result<std::string> BundleUnpacker::Read(const File& file) {
  std::string bytes;
  bytes.reserve(file.size);  // Untouched until the bytes do come.
  while (bytes.size() < file.size) {
    const size_t done = bytes.size();
    const size_t wanted = std::min<uint64_t>(file.size - done, kPieceBytes);
    bytes.resize(done + wanted);
    if (archive_read_data(archive_, bytes.data() + done, wanted) !=
        static_cast<la_ssize_t>(wanted)) {
      return Failure();
    }
  }
  return bytes;
}

bool BundleUnpacker::sealed() const { return stream_->sealed(); }

Status BundleUnpacker::Finish() { return stream_->Finish(); }

Error BundleUnpacker::Failure() const {
  if (stream_error_) return *stream_error_;
  const char* why = archive_error_string(archive_);
  return DamagedBundle(fmt::format("its tar archive cannot be read ({})",
                                   Printable(why != nullptr ? why : "cut short")));
}

}  // namespace profd
