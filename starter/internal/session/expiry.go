package session

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// checkExpiry refuses a rollout, starting no sooner than from, whose credentials would expire before it could end.
func checkExpiry(request spec.Request, from, expiry time.Time) error {
	end := holdsEnd(request, from)
	// Credentials that have expired already get the cluster's own refusal.
	if request.Force || request.Undo || !expiry.After(time.Now()) || !end.Add(connect.TimeToRollBack).After(expiry) {
		return nil
	}
	return verdict.New(spec.Refused, spec.CauseUnsafe,
		"your credentials expire in %s, and the holds of %s end in %s at the earliest, "+
			"so it would be rolled back before its promotion, or could not finish its bake: "+
			"log in for longer, shorten the holds, or give --force and renew them in time with `serin status`",
		fromNow(expiry), request.Deployment, fromNow(end))
}

// checkReleaseExpiry does the same for a release, each of whose waves waits for the one before.
func checkReleaseExpiry(release spec.Release, expiryOf func(contextName string) time.Time) error {
	start := time.Now()
	for _, wave := range release.Waves {
		end := start
		for _, target := range wave.Targets {
			request, err := release.Request(target)
			if err := cmp.Or(err, checkExpiry(request, start, expiryOf(target.Context))); err != nil {
				return err
			}
			end = later(end, holdsEnd(request, start))
		}
		start = end.Add(time.Duration(wave.Hold))
	}
	return nil
}

func holdsEnd(request spec.Request, from time.Time) time.Time {
	end := later(from, request.At)
	for _, step := range request.WithDefaults().Steps {
		end = end.Add(time.Duration(*step.Hold))
	}
	return end.Add(time.Duration(ptr.Deref(request.Bake, 0))) // its undo needs them too
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

func fromNow(moment time.Time) spec.Duration {
	return spec.Duration(time.Until(moment).Round(time.Second))
}
