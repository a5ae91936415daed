package session

import (
	"cmp"
	"time"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/spec"
)

// checkReleaseExpiry refuses a release that would outlast its credentials. Each target's plan sees only its own wave.
func checkReleaseExpiry(release spec.Release, expiryOf func(contextName string) time.Time) error {
	start := time.Now()
	for _, wave := range release.Waves {
		end := start
		for _, target := range wave.Targets {
			request, err := release.Request(target)
			if err := cmp.Or(err, connect.CheckExpiry(request, start, expiryOf(target.Context))); err != nil {
				return err
			}
			if own := connect.EarliestEnd(request, start); own.After(end) {
				end = own
			}
		}
		start = end.Add(time.Duration(wave.Hold))
	}
	return nil
}
