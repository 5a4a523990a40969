#!/bin/bash
# A captures.command that uploads each capture to S3-compatible storage. It needs curl 7.88.
#
#   [captures]
#   command = ["/usr/local/bin/upload-to-s3.sh",
#              "https://s3.example.com/bucket/profd", "us-east-1", "/etc/profd/s3.curlrc"]
#
# The last is a curl configuration file that only the user profd-command can read, with the line
#   user = "ACCESS_KEY:SECRET_KEY"
# Other settings, such as cacert or proxy, go there too. The key needs only to PUT the objects:
# HOSTNAME/ID.tar.zst and then HOSTNAME/ID.json below the URL.
set -euo pipefail

fail() {
  echo "upload-to-s3: $*" >&2
  exit 1
}

(($# == 5)) || fail "give it URL, REGION and CURL_CONFIG; profd adds the bundle and the metadata"
url=${1%/} region=$2 credentials=$3 bundle=$4 metadata=$5
[[ -n ${PROFD_CAPTURE_ID:-} ]] || fail "PROFD_CAPTURE_ID is not set; run this as captures.command"
[[ -r $credentials ]] || fail "${USER:-this user} cannot read $credentials; see captures.command_user"
# Only characters that need no escaping in a URL or its signature.
object=${PROFD_HOSTNAME//[^A-Za-z0-9._-]/_}/$PROFD_CAPTURE_ID

# upload FILE SUFFIX CONTENT_TYPE. S3 checks the content against the signed checksum.
upload() {
  local checksum status
  checksum=$(sha256sum <"$1")
  # The answer goes to stderr, of which profd keeps the end if this fails. profd also retries.
  status=$(curl --disable --config "$credentials" --silent --show-error --globoff \
    --aws-sigv4 "aws:amz:$region:s3" --header "x-amz-content-sha256: ${checksum%% *}" \
    --header "Content-Type: $3" --upload-file "$1" --output >(cat >&2) \
    --write-out '%{http_code}' "$url/$object$2")
  # curl takes a redirect, as to a bucket's real region, for a success.
  [[ $status == 2?? ]] || fail "$url/$object$2: HTTP status $status"
}

upload "$bundle" .tar.zst application/zstd
# Last, so that whoever finds the metadata finds the bundle too.
upload "$metadata" .json application/json
