package judge

import (
	"math"
	"time"
)

// Sample is one pod's counters, which only rise until it restarts.
type Sample struct {
	Pod        string    `json:"pod"`
	Canary     bool      `json:"-"`
	ReadySince time.Time `json:"-"`
	// WholeSide is set for a gateway's count of all pods of a side. That may be older than the canary, and falls when a calling pod goes.
	WholeSide bool `json:"-"`
	// EarlyProbes is the most probes that it can have failed before it was ready.
	EarlyProbes int64 `json:"-"`
	// InFlight is how many requests it has begun and not finished, if its page says so.
	InFlight int64 `json:"-"`

	Process  Process `json:"process,omitzero"`
	Restarts int32   `json:"restarts,omitempty"`
	// At is when the pod was scraped.
	At     time.Time `json:"at"`
	Errors Tally     `json:"errors"`
	// ClientErrors is how many of its requests were answered with a 4xx.
	ClientErrors int64     `json:"clientErrors,omitempty"`
	Durations    Histogram `json:"durations,omitzero"`
	// Compared has one for each of Rules.Compared.
	Compared []Measure `json:"compared,omitempty"`
}

// Process tells apart the processes that answer on one port. Each time is in Unix seconds, and 0 if the page does not have it.
type Process struct {
	Started float64 `json:"started,omitempty"`
	// FirstSeries is when its oldest series of requests was created.
	FirstSeries float64 `json:"firstSeries,omitempty"`
}

// Is allows for a start time that is off by exactly a second: the kernel rounds the boot time that it is computed from.
func (p Process) Is(other Process) bool {
	const rounding = 1e-3
	apart := math.Abs(p.Started - other.Started)
	sameStart := apart < rounding || math.Abs(apart-1) < rounding
	return sameStart && (p.FirstSeries == other.FirstSeries || p.FirstSeries == 0 || other.FirstSeries == 0)
}

// FellBelow reports whether any of its counters is lower than in an earlier sample.
func (s Sample) FellBelow(before Sample) bool {
	succeeded := func(s Sample) int64 { return s.Errors.Requests - s.Errors.Bad }
	return s.Errors.Bad < before.Errors.Bad || succeeded(s) < succeeded(before) ||
		s.ClientErrors < before.ClientErrors || s.Durations.Count < before.Durations.Count
}

// Reading is the latest sample of each pod. Its times are on the source's clock.
type Reading struct {
	At      time.Time
	Samples []Sample
	Split   Split
}

// Split is how requests are meant to be divided between the sides. The zero value says that this is not known.
type Split struct {
	// Share is the canary's, from 0 to 1.
	Share float64
	// These count all ready pods, of which only some may be read.
	CanaryPods, StablePods int
	// Trickling is set while a route's weight changes too often for Share to follow it.
	Trickling bool
}

func (s Split) known() bool { return s.StablePods > 0 }

func (s Split) leavesStableIdle() bool { return s.Share > 1-idleShare }

// OfPod is the share of all requests that is meant for one pod of a side.
func (s Split) OfPod(canary bool) float64 {
	if canary {
		return s.Share / s.pods(true)
	}
	return (1 - s.Share) / s.pods(false)
}

func (s Split) pods(canary bool) float64 {
	if canary {
		return float64(max(s.CanaryPods, 1))
	}
	return float64(max(s.StablePods, 1))
}
