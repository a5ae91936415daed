package judge

import "time"

// A gauge fails after highReadings high ones in a row, and can pass once it has had minReadings.
const highReadings, minReadings = 3, 2

// Gauge compares what a pod of each side uses, such as CPU or memory. Its state can be stored as JSON.
type Gauge struct {
	// Canary and Stable are the latest reading, for each pod. At is when the oldest of the canary's was measured.
	Canary float64   `json:"canary"`
	Stable float64   `json:"stable"`
	At     time.Time `json:"at"`
	// High is how many of the latest readings were high.
	Readings int `json:"readings"`
	High     int `json:"high,omitempty"`
}

// Observe takes a reading, and the most that the canary may use. A reading that it has seen before adds nothing.
func (g *Gauge) Observe(at time.Time, canary, stable, most float64) {
	if !at.After(g.At) || g.Harmful() {
		return
	}
	g.Canary, g.Stable, g.At = canary, stable, at
	g.Readings++
	g.High++
	if canary <= most {
		g.High = 0
	}
}

// Harmful is final.
func (g *Gauge) Harmful() bool { return g.High >= highReadings }

// Doubtful reports that the latest reading was high.
func (g *Gauge) Doubtful() bool { return g.High > 0 }

// Satisfied reports whether a step may end.
func (g *Gauge) Satisfied() bool { return g.Readings >= minReadings && !g.Doubtful() }
