package session

import (
	"time"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// refuseIfOutlasting keeps a rollout from starting that would be left with no credentials to end with. It starts no sooner than from.
func (s *Session) refuseIfOutlasting(request spec.Request, from time.Time) error {
	if !s.Embedded() || request.Force || request.Undo {
		return nil
	}
	// Those that have expired already get the cluster's own refusal.
	if expiry, end := connect.Expiry(s.config), holdsEnd(request, from); expiry.After(time.Now()) && end.Add(connect.TimeToRollBack).After(expiry) {
		return verdict.New(spec.Refused, spec.CauseUnsafe,
			"your credentials expire in %s, and the holds of %s end in %s at the earliest, "+
				"so it would be rolled back before its promotion: "+
				"log in for longer, shorten the holds, or give --force and renew them in time with `serin status`",
			fromNow(expiry), request.Deployment, fromNow(end))
	}
	return nil
}

// refuseIfAnyOutlasting does the same for a release, each of whose waves waits for the one before.
func (s *Session) refuseIfAnyOutlasting(release spec.Release) error {
	start := time.Now()
	for _, wave := range release.Waves {
		end := start
		for _, target := range wave.Targets {
			request, err := release.Request(target)
			if err == nil {
				err = s.contexts[target.Context].refuseIfOutlasting(request, start)
			}
			if err != nil {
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
	return end
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func fromNow(moment time.Time) spec.Duration {
	return spec.Duration(time.Until(moment).Round(time.Second))
}
