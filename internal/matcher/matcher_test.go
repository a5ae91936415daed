package matcher_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/matcher"
)

func TestValueStaysTextHoweverItIsWritten(t *testing.T) {
	for text, want := range map[string]string{
		` severity = critical `: `severity="critical"`, `team=~"a|b"`: `team=~"a|b"`, `job!=""`: `job!=""`,
		`name="a\"} or up{b=\""`: `name="a\"} or up{b=\""`, `path=~/a\d`: `path=~"/a\\d"`,
	} {
		parsed, err := matcher.Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, parsed.String())
	}
}

func TestWhatWouldSilentlyMatchNothingIsRefused(t *testing.T) {
	for _, text := range []string{`critical`, `{a="b"}`, `a="b",c="d"`, `a=b,c=d`, `a='b'`, `a=="b"`, `a=~"("`} {
		_, err := matcher.Parse(text)
		assert.Error(t, err, text)
	}
}
