package secrets

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/serin-rollouts/serin/spec"
)

// meaning is what an annotation stands for, as far as its key tells.
type meaning int

const (
	unrelated meaning = iota
	ofSecret
	unclear
)

var (
	wordStart = regexp.MustCompile(`([a-z])([A-Z])`)
	separator = regexp.MustCompile(`[^a-z0-9]+`)
	digest    = regexp.MustCompile(`^(\w+[:-])?([0-9a-fA-F]{32,}|[A-Za-z0-9+/]{43}=)$`)

	checksumWord  = regexp.MustCompile(`\b(\w*checksums?|(secrets?|config)?hash|sha(1|256|512)?(sum)?|md5(sum)?|digest|fingerprint)\b`)
	secretWord    = regexp.MustCompile(`secret|credential|password`)
	versionWord   = regexp.MustCompile(`\b(version|revision|generation)\b`)
	configMapWord = regexp.MustCompile(`\b(config ?maps?|cm)\b`)
	configWord    = regexp.MustCompile(`\bconf(ig|igs|iguration)?\b`)
	sourceWord    = regexp.MustCompile(`^((git|vcs|commit|image|build|revision|ref|id) ?)+$`)
	fileEnding    = regexp.MustCompile(`\bya?ml$`)
)

// wordsOf spells checksum/dbSecret as "checksum db secret". A domain names a tool or a team, so it is left out.
func wordsOf(key string) string {
	if prefix, name, found := strings.Cut(key, "/"); found && strings.Contains(prefix, ".") && !strings.HasPrefix(prefix, "checksum.") {
		key = name
	}
	return strings.TrimSpace(separator.ReplaceAllString(strings.ToLower(wordStart.ReplaceAllString(key, "$1 $2")), " "))
}

func (f findings) isChecksum(key string) bool {
	words := wordsOf(key)
	return checksumWord.MatchString(words) || digest.MatchString(f.next[key]) || digest.MatchString(f.live[key]) ||
		secretWord.MatchString(words) && versionWord.MatchString(words)
}

func (f findings) isSecretsChecksum(key string) bool {
	return f.isChecksum(key) && secretWord.MatchString(wordsOf(key))
}

func (f findings) meaningOf(key string, configMaps []spec.ConfigMap) meaning {
	words := wordsOf(key)
	subject := strings.TrimSpace(fileEnding.ReplaceAllString(checksumWord.ReplaceAllString(words, ""), ""))
	secret := slices.IndexFunc(f.secrets, func(c comparison) bool { return wordsOf(c.name) == subject })
	namesConfigMap := slices.ContainsFunc(configMaps, func(c spec.ConfigMap) bool { return wordsOf(c.Name) == subject })
	switch {
	case !f.isChecksum(key), secret >= 0 && f.secrets[secret].state == same:
		return unrelated
	case f.isSecretsChecksum(key), secret >= 0 && !namesConfigMap:
		return ofSecret
	case secret >= 0:
		return unclear
	case namesConfigMap, configMapWord.MatchString(words), sourceWord.MatchString(subject):
		return unrelated
	// Charts also put their Secret under checksum/config, but not when it has a checksum of its own.
	case configWord.MatchString(words) && len(configMaps) > 0 && slices.ContainsFunc(slices.Collect(maps.Keys(f.next)), f.isSecretsChecksum):
		return unrelated
	default:
		return unclear
	}
}
