package report

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/spec"
)

// The plotting area within a picture of 440 by 170.
const left, right, top, bottom = 44.0, 428.0, 10.0, 146.0

type plot struct {
	Title, Note string
	Lines       []line
	Across, Up  []tick
	// Marks are where steps, the promotion or the rollback began.
	Marks []tick
}

type line struct {
	Side, Path string
}

type tick struct {
	At    float64
	Label string
}

// A reading holds from its time until the next one's. NaN leaves a gap.
type reading struct {
	time           time.Time
	stable, canary float64
}

// Plots leaves out those that have nothing to show.
func (s summary) Plots() (plots []plot) {
	var share, pods, errors, latency []reading
	for _, event := range s.Events {
		if event.Pods != (spec.Pods{}) {
			share = append(share, reading{event.Time, 100 - event.Pods.Share, event.Pods.Share})
			pods = append(pods, reading{event.Time, float64(event.Pods.Stable.Ready), float64(event.Pods.Canary.Ready)})
		}
	}
	rate := func(side spec.Served) float64 { return 100 * float64(side.Errors) / float64(side.Requests) }
	bound := func(side spec.Served) float64 {
		if side.P95 == 0 {
			return math.NaN()
		}
		return 1000 * side.P95
	}
	for i, point := range s.Series {
		errors = append(errors, reading{point.Time, rate(point.Stable), rate(point.Canary)})
		latency = append(latency, reading{point.Time, bound(point.Stable), bound(point.Canary)})
		if i == len(s.Series)-1 { // the checks stop before the rollout does
			gap := reading{point.Time.Add(max(point.Time.Sub(s.Series[max(i-1, 0)].Time), time.Second)), math.NaN(), math.NaN()}
			errors, latency = append(errors, gap), append(latency, gap)
		}
	}
	for _, p := range []plot{
		s.plot("Share of traffic", "%", share, 100), s.plot("Ready pods", "as of each line in the timeline", pods, 2),
		s.plot("Errors", "% of requests", errors, 1), s.plot("Latency", "ms, 95th percentile, up to its bucket's bound", latency, 1),
	} {
		if len(p.Lines) > 0 {
			plots = append(plots, p)
		}
	}
	return plots
}

func (s summary) x(moment time.Time) float64 {
	part := float64(moment.Sub(s.StartedAt)) / float64(max(s.End.Sub(s.StartedAt), time.Second))
	return math.Round(10*(left+(right-left)*min(max(part, 0), 1))) / 10
}

func (s summary) plot(title, note string, readings []reading, most float64) plot {
	p := plot{Title: title, Note: note}
	for _, r := range readings {
		for _, value := range []float64{r.stable, r.canary} {
			if value > most {
				most = value
			}
		}
	}
	most = roundUp(most)
	y := func(value float64) float64 { return math.Round(10*(bottom-(bottom-top)*value/most)) / 10 }
	for _, part := range []float64{0, 0.5, 1} {
		p.Up = append(p.Up, tick{y(part * most), fmt.Sprintf("%g", part*most)})
		moment := s.StartedAt.Add(time.Duration(part * float64(s.End.Sub(s.StartedAt))))
		p.Across = append(p.Across, tick{s.x(moment), s.Offset(moment).String()})
	}
	for _, event := range s.Events {
		if isMarked(event) {
			p.Marks = append(p.Marks, tick{s.x(event.Time), event.Text})
		}
	}
	for _, side := range []string{"stable", "canary"} {
		var path strings.Builder
		for i, pen := 0, "M"; i < len(readings); i++ {
			value, until := readings[i].stable, s.End
			if side == "canary" {
				value = readings[i].canary
			}
			if i+1 < len(readings) {
				until = readings[i+1].time
			}
			if math.IsNaN(value) {
				pen = "M"
				continue
			}
			fmt.Fprintf(&path, "%s%g %gH%g", pen, s.x(readings[i].time), y(value), s.x(until))
			pen = "L"
		}
		if path.Len() > 0 {
			p.Lines = append(p.Lines, line{side, path.String()})
		}
	}
	return p
}

// roundUp gives a number whose half is round too.
func roundUp(value float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(value)))
	for _, times := range []float64{1, 2, 4, 6, 8} {
		if value <= times*unit {
			return times * unit
		}
	}
	return 10 * unit
}

// isMarked reports whether the event changes who gets the traffic. An event that format 1 stored has only its text to go by.
func isMarked(event spec.Event) bool {
	if event.Phase != "" {
		return event.Phase == spec.PhaseHolding || event.Phase == spec.PhasePromoting || event.Phase == spec.PhaseRollingBack
	}
	return strings.Contains(event.Text,
		": holding") || strings.HasPrefix(event.Text, "Rolling back") || strings.HasPrefix(event.Text, "Updating")
}
