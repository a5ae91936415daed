package settings

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/serin-rollouts/serin/internal/calendar"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// Below fills in what the request leaves open. Each note says which settings came from one source.
func (s Sources) Below(own spec.Rollout) (_ spec.Rollout, notes []string) {
	for _, source := range s.List {
		var taken filling
		own = taken.from(own, source.Rollout)
		if len(taken) > 0 {
			notes = append(notes, fmt.Sprintf("From the %s: %s", source.Name, words.List(taken)))
		}
	}
	return own, notes
}

// Calendar adds every source's freezes and windows to the request's own.
func (s Sources) Calendar(own calendar.Calendar) calendar.Calendar {
	for _, source := range s.List {
		own = own.With(source.Rollout)
	}
	return own
}

// filling has the names of the settings that were taken.
type filling []string

func isZero[T any](value T) bool { return reflect.ValueOf(&value).Elem().IsZero() }

func fill[T any](taken *filling, name string, field *T, value T) {
	if isZero(*field) && !isZero(value) {
		*field, *taken = value, append(*taken, name)
	}
}

func (f *filling) from(r, below spec.Rollout) spec.Rollout {
	if r.Hold != nil { // --hold is for every step, also those that have their own below
		below.Steps = slices.Clone(below.Steps)
		for i := range below.Steps {
			below.Steps[i].Hold = nil
		}
	}
	if len(r.Traffic.RouteNames()) == 0 && (r.Traffic.Mode == "" || spec.TrafficMode(strings.ToLower(string(r.Traffic.Mode))).Routed()) {
		fill(f, "traffic.route", &r.Traffic.Route, below.Traffic.Route)
		fill(f, "traffic.routes", &r.Traffic.Routes, below.Traffic.Routes)
		fill(f, "traffic.mode", &r.Traffic.Mode, below.Traffic.Mode)
	}
	if r.Replicas == nil && isZero(r.Autoscaling) { // the two exclude each other
		fill(f, "replicas", &r.Replicas, below.Replicas)
		fill(f, "autoscaling", &r.Autoscaling, below.Autoscaling)
	}
	fill(f, "traffic.drain", &r.Traffic.Drain, below.Traffic.Drain)
	fill(f, "canary", &r.Canary, below.Canary)
	fill(f, "steps", &r.Steps, below.Steps)
	fill(f, "ramp", &r.Ramp, below.Ramp)
	fill(f, "hold", &r.Hold, below.Hold)
	fill(f, "readyTimeout", &r.ReadyTimeout, below.ReadyTimeout)
	fill(f, "promote", &r.Promote, below.Promote)
	fill(f, "checkMode", &r.CheckMode, below.CheckMode)
	fill(f, "metrics", &r.Metrics, below.Metrics)
	fill(f, "prometheus", &r.Prometheus, below.Prometheus)
	fill(f, "warmup", &r.Warmup, below.Warmup)
	fill(f, "evidenceTimeout", &r.EvidenceTimeout, below.EvidenceTimeout)
	fill(f, "notify", &r.Notify, below.Notify)
	fill(f, "bake", &r.Bake, below.Bake)
	fill(f, "waitForWindow", &r.WaitForWindow, below.WaitForWindow)
	// These two are only for showing and validating. All sources' hold together: see Calendar.
	fill(f, "freezes", &r.Freezes, below.Freezes)
	fill(f, "windows", &r.Windows, below.Windows)
	fill(f, "force", &r.Force, below.Force)
	own := r.Checks
	for _, check := range below.Checks { // one check of the request's must not turn the namespace's others off
		replaces := func(other spec.Check) bool {
			return nameOf(other) == nameOf(check) || check.Kind().BuiltIn() && other.Kind() == check.Kind()
		}
		if !slices.ContainsFunc(own, replaces) {
			r.Checks, *f = append(slices.Clip(r.Checks), check), append(*f, "check "+nameOf(check))
		}
	}
	return r
}

func nameOf(check spec.Check) string { return cmp.Or(check.Name, string(check.Kind())) }
