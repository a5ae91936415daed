#!/bin/sh
# Builds dist/: an archive for each OS/ARCH given, or for all, and their checksums.
set -eu
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

version=$(git describe --tags --always --dirty)
rm -rf dist
for platform; do
  os=${platform%/*} arch=${platform#*/}
  name=serin_${version}_${os}_$arch
  mkdir -p "dist/$name"
  CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags '-s -w' -o "dist/$name/" .
  cp README.md LICENSE "dist/$name/"
  if [ "$os" = windows ]; then
    git archive --format zip --output "dist/$name.zip" --add-file "dist/$name/serin.exe" HEAD README.md LICENSE # zip itself is often missing
  else
    tar -czf "dist/$name.tar.gz" -C "dist/$name" serin README.md LICENSE
  fi
  rm -r "dist/${name:?}"
done
cd dist
if command -v sha256sum >/dev/null; then sha256sum serin_*; else shasum -a 256 serin_*; fi >checksums.txt
