package datadog_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/internal/datadog"
)

func TestEveryKindOfAnswer(t *testing.T) {
	const series = `"series": [{"scope": "a", "interval": 20, "pointlist": [[940000, 1], [960000.0, 2], [970000, null], [980000, 9]]}`
	complete := []datadog.Series{{Scope: "a", Points: []datadog.Point{
		{From: time.Unix(940, 0), Value: 1}, {From: time.Unix(960, 0), Value: 2},
	}}}
	for name, test := range map[string]struct {
		code         int
		limits, body string
		want         datadog.Answer
		fails        string
	}{
		"whole":     {200, "", `{"status": "ok", ` + series + `]}`, datadog.Answer{Series: complete}, ""},
		"empty":     {200, "", `{"status": "ok", "series": []}`, datadog.Answer{}, ""},
		"late":      {200, "", `{"status": "ok", "series": [{"pointlist": [[980000, 9]]}]}`, datadog.Answer{Series: []datadog.Series{{}}}, ""},
		"partial":   {200, "", `{"status": "error", "error": "timed out", ` + series + `]}`, datadog.Answer{}, "the query has failed: timed out"},
		"cut off":   {200, "", `{"status": "ok", ` + series, datadog.Answer{}, "cannot be read"},
		"few left":  {200, "10 600", `{"status": "ok"}`, datadog.Answer{Wait: 2 * time.Minute}, ""},
		"throttled": {429, "0 45", `{"errors": ["Too many requests"]}`, datadog.Answer{Wait: 45 * time.Second}, "rate limit is used up"},
		"no reset":  {429, "", ``, datadog.Answer{Wait: time.Minute}, "rate limit is used up"},
		"bad query": {400, "", `{"errors": ["Rule 'x' didn't match"]}`, datadog.Answer{}, "400 Bad Request Rule 'x' didn't match"},
		"wrong key": {403, "", `{"errors": ["Forbidden"]}`, datadog.Answer{}, "check both keys"},
		"redirect":  {302, "", ``, datadog.Answer{}, "it answered 302"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "/api/v1/query?from=700&query=avg%3Ax%7Ba%3Ab%26c%7D&to=1000", r.URL.RequestURI())
			assert.Equal(t, "api app", r.Header.Get("DD-API-KEY")+" "+r.Header.Get("DD-APPLICATION-KEY"))
			if remaining, reset, has := strings.Cut(test.limits, " "); has {
				w.Header().Set("X-RateLimit-Remaining", remaining)
				w.Header().Set("X-RateLimit-Reset", reset)
			}
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(test.code)
			_, _ = io.WriteString(w, test.body)
		}))
		client := datadog.Client{URL: server.URL + "/", APIKey: "api\n", AppKey: "app", Transport: server.Client().Transport}

		answer, err := client.Query(t.Context(), "avg:x{a:b&c}", time.Unix(700, 0), time.Unix(1000, 0))

		server.Close()
		assert.Equal(t, test.want, answer, name)
		if test.fails == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, test.fails, name)
		}
	}
}
