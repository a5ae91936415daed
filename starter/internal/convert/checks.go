package convert

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/spec"
)

const (
	// maxNameLength leaves room for a number within a check's 40 characters.
	maxNameLength = 36
	// A step needs a reading from after its hold, and waits 10 minutes for it.
	maxInterval = 5 * time.Minute
)

var (
	notInName    = regexp.MustCompile(`[^a-z0-9]+`)
	builtInKinds = []spec.CheckKind{spec.CheckErrors, spec.CheckLatency, spec.CheckClientErrors, spec.CheckMissingRequests,
		spec.CheckLogs, spec.CheckGateway, spec.CheckCPU, spec.CheckMemory}
)

// AddCheck adds one of the user's own checks, under a name that is valid and free. It reports false if the same check is there already.
func (c *Conversion) AddCheck(name string, check spec.Check) (added bool) {
	isSame := func(other spec.Check) bool {
		other.Name = ""
		return reflect.DeepEqual(check, other)
	}
	if slices.ContainsFunc(c.Request.Checks, isSame) {
		return false
	}
	name = notInName.ReplaceAllString(strings.ToLower(name), "-")
	name = cmp.Or(strings.Trim(name[:min(len(name), maxNameLength)], "-"), string(check.Kind()))
	check.Name = name
	for number := 2; c.isTaken(check.Name); number++ {
		check.Name = fmt.Sprintf("%s-%d", name, number)
	}
	c.Request.Checks = append(c.Request.Checks, check)
	return true
}

func (c *Conversion) isTaken(name string) bool {
	return slices.Contains(builtInKinds, spec.CheckKind(name)) ||
		slices.ContainsFunc(c.Request.Checks, func(check spec.Check) bool { return check.Name == name })
}

// Interval is how often Serin repeats a check that the source repeats this often. It is nil, Serin's default, for 0.
func (c *Conversion) Interval(at Place, interval time.Duration) *spec.Duration {
	if interval == 0 {
		return nil
	}
	used := spec.Duration(min(max(interval, time.Second), maxInterval))
	if used != spec.Duration(interval) {
		c.Note(at, "the check is repeated every %s, and not every %s", used, spec.Duration(interval))
	}
	return &used
}
