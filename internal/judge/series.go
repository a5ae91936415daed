package judge

import (
	"slices"
	"time"

	"github.com/serin-rollouts/serin/spec"
)

// maxPoints keeps a series small enough for every heartbeat.
const maxPoints = 80

// Series is both sides' traffic over time, for people to look at. It has no part in any verdict.
type Series struct {
	Points []spec.Point `json:"points,omitempty"`
	// Span is how long a point lasts. It doubles whenever there are too many.
	Span time.Duration `json:"span,omitempty"`
	// These are the durations within the last point.
	Canary Histogram `json:"canary,omitzero"`
	Stable Histogram `json:"stable,omitzero"`
}

func (s *Series) add(at time.Time, increases []increase) {
	s.Span = max(s.Span, time.Second)
	if len(s.Points) == 0 || at.Sub(s.Points[len(s.Points)-1].Time) >= s.Span {
		if len(s.Points) >= maxPoints {
			s.halve()
		}
		s.Points, s.Canary, s.Stable = append(s.Points, spec.Point{Time: at.Round(time.Millisecond)}), Histogram{}, Histogram{}
	}
	point := &s.Points[len(s.Points)-1]
	for _, r := range increases {
		side, durations := &point.Stable, &s.Stable
		if r.Canary {
			side, durations = &point.Canary, &s.Canary
		}
		side.Requests, side.Errors = side.Requests+r.Errors.Requests, side.Errors+r.Errors.Bad
		*durations = durations.plus(1, r.Durations)
		if durations.Count > 0 && len(durations.Bounds) > 0 {
			side.P95 = durations.boundAbove(slowQuantile)
		}
	}
}

func (s *Series) halve() {
	join := func(a, b spec.Served) spec.Served {
		return spec.Served{Requests: a.Requests + b.Requests, Errors: a.Errors + b.Errors, P95: max(a.P95, b.P95)}
	}
	var joined []spec.Point
	for pair := range slices.Chunk(s.Points, 2) {
		a, b := pair[0], pair[1]
		joined = append(joined, spec.Point{Time: a.Time, Canary: join(a.Canary, b.Canary), Stable: join(a.Stable, b.Stable)})
	}
	s.Points, s.Span = joined, 2*s.Span
}
