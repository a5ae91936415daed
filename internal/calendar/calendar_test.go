package calendar_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/calendar"
	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/spec"
)

func calendarOf(t *testing.T, sources ...string) (all calendar.Calendar) {
	for _, source := range sources {
		all = all.With(fixture.Parse[spec.Rollout](t, source))
	}
	return all
}

// opensAt is in UTC. It is "now" if the calendar is open, and "never" if it does not open.
func opensAt(t *testing.T, c calendar.Calendar, utc string) string {
	moment, err := time.Parse("2006-01-02 15:04", utc)
	require.NoError(t, err)
	switch closure := c.At(moment); {
	case closure.Why == "":
		return "now"
	case closure.Opens.IsZero():
		return "never"
	default:
		return closure.Opens.UTC().Format("2006-01-02 15:04")
	}
}

// In Berlin the clocks skip 02:00 to 03:00 on 29 March 2026, and repeat that hour on 25 October.
func TestWindowsFollowTheWallClockAcrossDaylightSavingTime(t *testing.T) {
	office := calendarOf(t, `windows: [{days: [Mon-thursday, fri], from: "9:00", to: "17:00", timeZone: Europe/Berlin}]`)
	night := calendarOf(t, `windows: [{from: "02:30", to: "03:30", timeZone: Europe/Berlin}]`)
	skipped := calendarOf(t, `windows: [{from: "02:10", to: "02:50", timeZone: Europe/Berlin}]`)
	overnight := calendarOf(t, `windows: [{days: [sat], from: "22:00", to: "04:00", timeZone: Europe/Berlin}]`)
	for _, test := range []struct {
		calendar  calendar.Calendar
		now, want string
	}{
		{office, "2026-03-27 07:59", "2026-03-27 08:00"},
		{office, "2026-03-27 15:59", "now"},
		{office, "2026-03-27 16:00", "2026-03-30 07:00"},
		{office, "2026-10-23 15:00", "2026-10-26 08:00"},
		{night, "2026-03-29 00:30", "2026-03-29 01:00"},
		{skipped, "2026-03-29 00:30", "2026-03-30 00:10"},
		{skipped, "2026-10-25 00:20", "now"},
		{skipped, "2026-10-25 00:55", "2026-10-25 01:10"},
		{overnight, "2026-03-29 01:59", "now"},
		{overnight, "2026-03-29 02:00", "2026-04-04 20:00"},
		{overnight, "2026-10-25 02:59", "now"},
	} {
		assert.Equal(t, test.want, opensAt(t, test.calendar, test.now), test.now)
	}
}

func TestFreezesAndTheWindowsOfEverySourceHoldTogether(t *testing.T) {
	holidays := `freezes: [{from: "2026-12-24", to: "2027-01-01", timeZone: America/New_York, reason: Holidays},
  {from: "2027-01-02T00:00:00Z", to: "2027-01-02 08:00+02:00", reason: Stocktaking}]`
	weekdays, mornings := `windows: [{days: [mon-fri], timeZone: UTC}]`, `windows: [{from: "07:00", to: "09:00", timeZone: UTC}]`

	assert.Equal(t, "now", opensAt(t, calendarOf(t, holidays), "2026-12-24 04:59"))
	assert.Equal(t, "2027-01-02 06:00", opensAt(t, calendarOf(t, holidays), "2026-12-24 05:00"))
	assert.Equal(t, "2027-01-04 07:00", opensAt(t, calendarOf(t, mornings, holidays, weekdays), "2026-12-25 08:00"))
	assert.Equal(t, "never", opensAt(t, calendarOf(t, weekdays, `windows: [{days: [sat-sun], timeZone: UTC}]`), "2026-12-25 08:00"))
	assert.Equal(t, "releases are frozen: Holidays; the next opening is at Mon 2027-01-04 00:00 UTC",
		calendarOf(t, holidays, weekdays).At(time.Date(2026, 12, 25, 0, 0, 0, 0, time.UTC)).String())
}

func TestWhatCannotBeReadKeepsTheCalendarClosed(t *testing.T) {
	for source, want := range map[string]string{
		`freezes: [{from: "2026-12-24", to: "2026-12-26"}]`:                "could be in any time zone",
		`freezes: [{from: "24.12.2026", to: "2026-12-26", timeZone: UTC}]`: "is not a date",
		`freezes: [{from: "2026-12-26", to: "2026-12-24", timeZone: UTC}]`: "ends before it begins",
		`windows: [{days: [mon]}]`:                                         `timeZone "" is not known`,
		`windows: [{timeZone: Local}]`:                                     `timeZone "Local" is not known`,
		`windows: [{days: [weekdays], timeZone: UTC}]`:                     "is not a day",
		`windows: [{from: 9am, timeZone: UTC}]`:                            "is not a time of day",
	} {
		assert.Contains(t, calendarOf(t, source).At(time.Now()).Why, want)
	}
}
