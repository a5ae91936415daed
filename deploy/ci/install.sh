#!/usr/bin/env bash
# Builds serin for action.yml, unless the runner has it. Later steps get serin on their PATH, and keep their own Go.
set -euo pipefail
if command -v serin >/dev/null; then
  exit
fi
source=$(cd "$(dirname "$0")/../.." && pwd)
go=$(command -v go || true)
if [[ -z $go ]]; then
  version=$(sed -n 's/^go //p' "$source/go.mod")
  case $RUNNER_OS/$RUNNER_ARCH in
    Linux/X64) platform=linux-amd64 ;;
    Linux/ARM64) platform=linux-arm64 ;;
    macOS/X64) platform=darwin-amd64 ;;
    macOS/ARM64) platform=darwin-arm64 ;;
    *) echo "::error::Install serin or Go before this step: there is no download for $RUNNER_OS on $RUNNER_ARCH" && exit 1 ;;
  esac
  mkdir -p "$RUNNER_TEMP/serin-go"
  curl --fail --silent --show-error --location "https://go.dev/dl/go$version.$platform.tar.gz" | tar -xz -C "$RUNNER_TEMP/serin-go"
  go=$RUNNER_TEMP/serin-go/go/bin/go
fi
# An older Go fetches the one that go.mod names. The job's settings are for its own program.
env -u GOFLAGS -u GOOS -u GOARCH -u GOROOT GOTOOLCHAIN=auto GOWORK=off "$go" build -C "$source" -buildvcs=false -o "$RUNNER_TEMP/serin/" .
echo "$RUNNER_TEMP/serin" >>"$GITHUB_PATH"
