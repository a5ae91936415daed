package podlogs

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func secretsFrom(random *rand.ChaCha8) []string {
	bytes := func(n int) []byte {
		data := make([]byte, n)
		_, _ = random.Read(data) // it never fails
		return data
	}
	text := func(n int) string { return base64.RawURLEncoding.EncodeToString(bytes(n)) }
	name := func() string { return inLetters(1e7 + rand.New(random).IntN(1e7)) }
	return []string{
		"eyJ" + text(15) + ".eyJ" + text(30) + "." + text(32), "sk_live_" + text(18), "ghp_" + text(27), text(24),
		fmt.Sprintf("%x", bytes(16)), base64.StdEncoding.EncodeToString(bytes(32)),
		fmt.Sprintf("%x-%x-%x-%x-%x", bytes(4), bytes(2), bytes(2), bytes(2), bytes(6)),
		name() + "." + name() + "@" + name() + ".org",
	}
}

func TestNoPieceOfATokenOrAnAddressIsShown(t *testing.T) {
	const piece = 8
	random := rand.NewChaCha8([32]byte{14})
	for range 40 {
		for _, secret := range secretsFrom(random) {
			for _, format := range []string{
				"ERROR refused %s today", "panic: refused (%s)", "ERROR Authorization: Bearer %s", "ERROR user=%s",
				"ERROR no file '/data/%s.json'",
				"ERROR GET http://stock/a?b=%s failed", "ERROR GET http://stock/a/%s/b failed", `ERROR body {"a":"%s"}`,
				`{"level":"error","msg":"refused %s"}`, `{"a":{"b":"%s"}}`, `level=error msg="refused" err=%s`,
				"KeyError: %s\n    at /a.js:1:2",
				"GET /reset/%s 500", "GET /reset?a=%s 404", `{"status":500,"path":"/a/%s/b"}`, "ERROR " + strings.Repeat("a ", 490) + "%s",
			} {
				line := fmt.Sprintf(format, secret)
				shown := fmt.Sprint(count(line), Quote(line))
				for i := range len(secret) - piece + 1 {
					if strings.Contains(shown, secret[i:i+piece]) {
						require.Failf(t, "a piece is shown", "%s\n%s", line, shown)
					}
				}
			}
		}
	}
}

func TestAKnownSecretIsHiddenWhateverItLooksLike(t *testing.T) {
	c := newCounter(Filter{}, strings.NewReplacer("sesame", "(hidden)").Replace)
	c.read("GET /open/sesame 500", Position{})
	c.read("ERROR open sesame", Position{})
	c.flush()
	assert.Equal(t, "/open/(hidden)", c.Failures[0].Route)
	assert.Equal(t, "ERROR open (hidden)", c.Kinds[0].Text)
}

func TestAQuotedLineStaysReadable(t *testing.T) {
	for line, want := range map[string]string{
		"  File \"/app/shop.py\", line 12, in cart\n":                        `  File "/app/shop.py", line 12, in cart`,
		"\x1b[31mpanic: no cart for ann@example.com\x1b[0m":                  "panic: no cart for <*>",
		`{"level":"fatal","msg":"cannot start","error":"port 80 is in use"}`: "cannot start: port 80 is in use",
		`level=fatal msg="cannot start" err="port 80 is in use"`:             "cannot start: port 80 is in use",
		"failed " + strings.Repeat("x", 5000):                                "failed …",
	} {
		assert.Equal(t, want, Quote(line))
	}
}
