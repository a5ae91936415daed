package connect

import (
	"slices"
	"time"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// CheckExpiry refuses a rollout whose credentials would expire before its earliest end. That includes a bake, whose undo needs them too.
func CheckExpiry(request spec.Request, end, expiry time.Time) error {
	// Credentials that have expired already get the cluster's own refusal.
	if request.Force || request.Undo || !expiry.After(time.Now()) || !end.Add(TimeToRollBack).After(expiry) {
		return nil
	}
	return verdict.New(spec.Refused, spec.CauseUnsafe,
		"your credentials expire in %s, and the rollout of %s ends in %s at the earliest, "+
			"so it would be rolled back before its promotion, or could not finish its bake: "+
			"log in for longer, shorten its holds and waits, or give --force and renew the credentials in time with `serin status`",
		fromNow(expiry), request.Deployment, fromNow(end))
}

// HoldsEnd is when the last hold is over, for a rollout that starts no sooner than from.
func HoldsEnd(request spec.Request, from time.Time) time.Time {
	end := slices.MaxFunc([]time.Time{from, request.At}, time.Time.Compare)
	for _, step := range request.WithDefaults().Steps {
		end = end.Add(time.Duration(*step.Hold))
	}
	return end
}

func fromNow(moment time.Time) spec.Duration {
	return spec.Duration(time.Until(moment).Round(time.Second))
}
