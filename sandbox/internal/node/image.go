package node

import (
	"crypto/sha256"
	"fmt"
	"path"
	"strings"

	"github.com/serin-rollouts/serin/sandbox/internal/shop"
)

// imageID makes up a digest from the name, the tag and the build: a mirror serves the same content.
func imageID(image, build string) string {
	reference, digest, pinned := strings.Cut(image, "@")
	registry, nameAndTag := path.Split(reference)
	name, _, _ := strings.Cut(nameAndTag, ":")
	if !pinned {
		digest = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(nameAndTag+build)))
	}
	return registry + name + "@" + digest
}

// pullError has containerd's wording, which is all that tells a missing image from a busy registry.
func pullError(image string, answer shop.Pull) string {
	failed := fmt.Sprintf("failed to pull and unpack image %q", image)
	if answer == shop.Throttled {
		return failed + ": failed to copy: httpReadSeeker: failed open: unexpected status code: " +
			"429 Too Many Requests - Server message: toomanyrequests: pull rate limit reached"
	}
	return fmt.Sprintf("rpc error: code = NotFound desc = %s: failed to resolve reference %q: %s: not found", failed, image, image)
}
