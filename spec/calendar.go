package spec

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // a worker's image may have no time zones
)

const (
	maxFreezes, maxWindows = 100, 50
	minutesInDay           = 24 * 60
)

// Freeze is a time in which nothing is released.
type Freeze struct {
	// From and To are each a date, or a date and a time. A date includes that whole day.
	From string `json:"from"`
	To   string `json:"to"`
	// TimeZone, such as Europe/Berlin, is for those of the two that have no offset.
	TimeZone string `json:"timeZone,omitempty"`
	Reason   string `json:"reason"`
}

// Window is a time of the week in which releases are allowed, by the clock on the wall.
type Window struct {
	// Days are names or ranges, such as mon-thu. By default it is every day.
	Days []string `json:"days,omitempty"`
	// From and To are times of day, such as 09:00. If To is the earlier one, the window ends on the next day.
	From     string `json:"from,omitempty"`
	To       string `json:"to,omitempty"`
	TimeZone string `json:"timeZone"`
}

func zoneNamed(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" { // the worker's own zone may be any
		return nil, fmt.Errorf("timeZone %q is not known: give one such as Europe/Berlin or UTC", name)
	}
	return zone, nil
}

// Span is when it begins and ends.
func (f Freeze) Span() (from, to time.Time, _ error) {
	from, _, fromErr := f.parse(f.From)
	to, isDate, toErr := f.parse(f.To)
	if isDate {
		to = to.AddDate(0, 0, 1)
	}
	switch {
	case fromErr != nil:
		return from, to, fromErr
	case toErr == nil && !to.After(from):
		return from, to, errors.New("it ends before it begins: check the years, and the order of from and to")
	default:
		return from, to, toErr
	}
}

func (f Freeze) parse(text string) (_ time.Time, isDate bool, _ error) {
	text = strings.Replace(strings.TrimSpace(text), " ", "T", 1)
	if text == "" {
		return time.Time{}, false, errors.New("it needs both from and to")
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00"} {
		if moment, err := time.Parse(layout, text); err == nil {
			return moment, false, nil
		}
	}
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if _, err := time.Parse(layout, text); err != nil {
			continue
		}
		if f.TimeZone == "" {
			return time.Time{}, false, fmt.Errorf("%s could be in any time zone: add a timeZone, such as Europe/Berlin", text)
		}
		zone, err := zoneNamed(f.TimeZone)
		if err != nil {
			return time.Time{}, false, err
		}
		moment, err := time.ParseInLocation(layout, text, zone)
		return moment, layout == time.DateOnly, err
	}
	return time.Time{}, false,
		fmt.Errorf("%q is not a date: give from and to as 2026-12-24, \"2026-12-24 18:00\" or 2026-12-24T18:00:00Z", text)
}

// Matcher returns a function that reports whether a moment is within the window.
func (w Window) Matcher() (contains func(time.Time) bool, _ error) {
	zone, zoneErr := zoneNamed(w.TimeZone)
	days, daysErr := weekdays(w.Days)
	from, fromErr := minuteOfDay(w.From, 0)
	to, toErr := minuteOfDay(w.To, minutesInDay)
	if err := errors.Join(zoneErr, daysErr, fromErr, toErr); err != nil {
		return nil, err
	}
	if from == to {
		return nil, errors.New("from and to are the same: leave both out for the whole day")
	}
	return func(moment time.Time) bool {
		local := moment.In(zone)
		minute, today := 60*local.Hour()+local.Minute(), local.Weekday()
		if from < to {
			return days[today] && minute >= from && minute < to
		}
		return days[today] && minute >= from || days[(today+6)%7] && minute < to
	}, nil
}

func (w Window) String() string {
	var hours string
	if w.From+w.To != "" {
		hours = w.From + "–" + w.To
	}
	return strings.Join(slices.DeleteFunc([]string{strings.Join(w.Days, ","), hours, w.TimeZone}, func(s string) bool { return s == "" }), " ")
}

func minuteOfDay(text string, preset int) (int, error) {
	switch parsed, err := time.Parse("15:04", strings.TrimSpace(text)); {
	case text == "":
		return preset, nil
	case strings.TrimSpace(text) == "24:00":
		return minutesInDay, nil
	case err != nil:
		return 0, fmt.Errorf("%q is not a time of day: write it as 09:00 or 17:30", text)
	default:
		return 60*parsed.Hour() + parsed.Minute(), nil
	}
}

func weekdays(names []string) (days [7]bool, _ error) {
	if len(names) == 0 {
		names = []string{"sun-sat"}
	}
	for _, name := range names {
		first, last, isRange := strings.Cut(name, "-")
		if !isRange {
			last = first
		}
		from, to := weekday(first), weekday(last)
		if from < 0 || to < 0 {
			return days, fmt.Errorf("%q is not a day: write it as mon, or a range as mon-fri", name)
		}
		for days[to] = true; from != to; from = (from + 1) % 7 {
			days[from] = true
		}
	}
	return days, nil
}

// weekday takes a name, or three or more of its first letters. It returns -1 for anything else.
func weekday(name string) time.Weekday {
	name = strings.ToLower(strings.TrimSpace(name))
	for day := time.Sunday; day <= time.Saturday; day++ {
		if len(name) >= 3 && strings.HasPrefix(strings.ToLower(day.String()), name) {
			return day
		}
	}
	return -1
}

func (r Request) checkCalendar(found *problems) {
	if len(r.Freezes) > maxFreezes || len(r.Windows) > maxWindows {
		found.at("spec").add("there are %d freezes and %d windows: use at most %d and %d", len(r.Freezes), len(r.Windows), maxFreezes, maxWindows)
		return
	}
	for i, freeze := range r.Freezes {
		found.at("spec.freezes.%d", i).unless(strings.TrimSpace(freeze.Reason) != "",
			fmt.Sprintf("freeze %d needs a reason, which those whom it stops will read", i+1))
		if _, _, err := freeze.Span(); err != nil { //workflowcheck:ignore it only parses
			found.add("freeze %d: %v", i+1, err)
		}
	}
	for i, window := range r.Windows {
		if _, err := window.Matcher(); err != nil { //workflowcheck:ignore it only parses
			found.at("spec.windows.%d", i).add("window %d: %s", i+1, strings.ReplaceAll(err.Error(), "\n", "; "))
		}
	}
}
