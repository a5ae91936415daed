// Package calendar says whether freezes and windows allow a release at a moment, and when they next do.
package calendar

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	longestReason = 300
	// Windows repeat each week, so ones that do not open within this time never do.
	searched = 15 * 24 * time.Hour
)

// Calendar is the freezes and windows of several sources. None of them can lift what another says.
type Calendar struct {
	Freezes []spec.Freeze `json:"freezes,omitempty"`
	// Windows has a list for each source that has any. A moment must be within one window of each.
	Windows [][]spec.Window `json:"windows,omitempty"`
}

// With adds one source.
func (c Calendar) With(source spec.Rollout) Calendar {
	c.Freezes = slices.Concat(c.Freezes, source.Freezes)
	if len(source.Windows) > 0 {
		c.Windows = append(slices.Clip(c.Windows), source.Windows)
	}
	return c
}

// Closure is why nothing may be released now. The zero value says that it may.
type Closure struct {
	Why string `json:"why,omitempty"`
	// Opens is zero if that is not known.
	Opens time.Time `json:"opens,omitzero"`
}

func (c Closure) String() string {
	if c.Opens.IsZero() {
		return c.Why
	}
	return c.Why + "; the next opening is at " + strings.Replace(c.Opens.Format("Mon 2006-01-02 15:04 Z07:00"), "Z", "UTC", 1)
}

type freeze struct {
	from, to time.Time
	reason   string
}

type parsed struct {
	freezes []freeze
	windows [][]func(time.Time) bool
	// zone is the one in which an opening is shown.
	zone *time.Location
}

// At keeps the calendar closed if a freeze or a window cannot be read, so that a typing error lifts nothing.
func (c Calendar) At(moment time.Time) Closure {
	p, err := c.parse()
	if err != nil {
		return Closure{Why: "a freeze or a window is wrong: " + words.Line(err.Error(), longestReason)}
	}
	if frozen := p.freezeAt(moment); frozen != nil {
		return Closure{Why: "releases are frozen: " + words.Line(frozen.reason, longestReason), Opens: p.nextOpening(moment)}
	}
	closed := p.closedWindows(moment)
	if closed < 0 {
		return Closure{}
	}
	var windows []string
	for _, window := range c.Windows[closed] {
		windows = append(windows, window.String())
	}
	why := fmt.Sprintf("it is outside the release windows (%s)", words.Line(strings.Join(windows, "; "), longestReason))
	return Closure{Why: why, Opens: p.nextOpening(moment)}
}

func (c Calendar) parse() (parsed, error) {
	p := parsed{zone: time.UTC}
	for _, written := range c.Freezes {
		from, to, err := written.Span()
		if err != nil {
			return p, err
		}
		p.freezes = append(p.freezes, freeze{from, to, written.Reason})
	}
	for _, windows := range c.Windows {
		var matchers []func(time.Time) bool
		for _, window := range windows {
			contains, err := window.Matcher()
			if err != nil {
				return p, err
			}
			matchers = append(matchers, contains)
		}
		p.windows = append(p.windows, matchers)
		p.zone, _ = time.LoadLocation(windows[0].TimeZone) // Matcher has loaded it
	}
	return p, nil
}

func (p parsed) freezeAt(moment time.Time) *freeze {
	if i := slices.IndexFunc(p.freezes, func(f freeze) bool { return !moment.Before(f.from) && moment.Before(f.to) }); i >= 0 {
		return &p.freezes[i]
	}
	return nil
}

// closedWindows is the index of a source that has no window open, or -1.
func (p parsed) closedWindows(moment time.Time) int {
	return slices.IndexFunc(p.windows, func(matchers []func(time.Time) bool) bool {
		return !slices.ContainsFunc(matchers, func(contains func(time.Time) bool) bool { return contains(moment) })
	})
}

// nextOpening tries each minute, which is right also for a window that begins in the hour that daylight-saving time skips or repeats.
func (p parsed) nextOpening(moment time.Time) time.Time {
	for giveUp := moment.Add(searched); moment.Before(giveUp); {
		switch frozen := p.freezeAt(moment); {
		case frozen != nil:
			moment, giveUp = frozen.to, frozen.to.Add(searched)
		case p.closedWindows(moment) >= 0:
			moment = moment.Truncate(time.Minute).Add(time.Minute).In(p.zone)
		default:
			return moment
		}
	}
	return time.Time{}
}
