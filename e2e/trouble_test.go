package e2e

import (
	"encoding/base64"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/spec"
)

// noise is text that hardly compresses.
func noise(length int) string {
	data := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return base64.RawURLEncoding.EncodeToString(data)[:length]
}

func TestWaitEndsAtItsDeadlineThoughItsWatchKeepsFailing(t *testing.T) {
	s := openShop(t)
	tap := s.proxyAPI()
	tap.injectFault(func(r *http.Request) int {
		if strings.HasSuffix(r.URL.Path, "/horizontalpodautoscalers") && r.URL.Query().Has("fieldSelector") {
			return http.StatusInternalServerError
		}
		return 0
	})

	status := s.rollout("v2", "--ready-timeout", "5s").ends(spec.Inconclusive, spec.CauseClusterError)

	assert.Regexp(t, `could not see the cluster for \d+s: watch horizontalpodautoscalers`, status.Reason)
	s.assertUntouched()
}

func TestWebhookIsReachedThroughTheCallersProxyAndGivenTheTimeItAsksFor(t *testing.T) {
	s := openShop(t)
	var tries atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "hooks.serin.invalid", r.URL.Host)
		if tries.Add(1) <= 3 {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer proxy.Close()
	s.env = append(s.env, "HTTP_PROXY="+proxy.URL)

	s.rollout("v2", "--notify", "https://hooks.serin.invalid/run?sig=hunter2").isRefused(spec.CauseInvalid, "is a secret")
	status := s.rollout("v2", s.withSpec("notify: [{url: 'http://hooks.serin.invalid/', when: [start]}]")).isPromoted()

	assert.EqualValues(t, 4, tries.Load())
	assert.NotContains(t, lines(status.Warnings), "could not be sent")
}

func TestPromotionStandsIfOnlyItsFieldsCannotBeHandedBack(t *testing.T) {
	s := openShop(t)
	tap, patches := s.proxyAPI(), 0
	tap.injectFault(func(r *http.Request) int {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, "/deployments/shop") {
			patches++
			if patches > 1 {
				return http.StatusForbidden
			}
		}
		return 0
	})

	status := s.rollout("v2").ends(spec.NeedsAttention, spec.CauseCleanupFailed)

	assert.Contains(t, lines(status.Warnings), "the promotion stands")
	assert.Contains(t, lines(status.Next), "serin cleanup shop")
	tap.injectFault(nil)
	s.adjusts(spec.Changed, "cleanup")
	s.assertRuns("v2")
}
