package judge

import "math"

const (
	// owedAtFirst is the slack for probes that come early, and for scrapes whose answer was never read.
	owedAtFirst = 5
	// owedSeconds is how long probes wait to be subtracted. The process that answered them may not be read for a while.
	owedSeconds = 60
)

func (r Rules) hasOverhead() bool { return r.Overhead > 0 || r.Probes > 0 }

// withoutEarlyProbes subtracts the errors that a pod may have given its probes before it was ready.
func (r increase) withoutEarlyProbes() increase {
	if !r.from.After(r.ReadySince) {
		failed := min(r.Errors.Bad, r.EarlyProbes)
		r.Errors = Tally{r.Errors.Requests - failed, r.Errors.Bad - failed}
	}
	return r
}

// withoutOverhead subtracts the probes and scrapes that no label tells apart, and returns how many are left to subtract.
func (r increase) withoutOverhead(rules Rules, owed float64) (_ increase, stillOwed float64) {
	if !rules.hasOverhead() {
		return r, 0
	}
	perSecond, earlier := rules.Overhead+rules.Probes, math.Floor(owed)
	owed += perSecond * r.seconds
	if rules.Overhead > 0 {
		owed++ // the scrape that this sample came from
	}
	taken := min(int64(owed), r.Errors.Requests-r.Errors.Bad)
	// Those left over from earlier may never have come. Subtracting them as certain could leave a new pod with only its errors.
	sure := min(taken, int64(owed-earlier))
	if rules.OverheadIsUnsure {
		sure = 0
	}
	r = r.less(sure)
	r.unsure = taken - sure
	return r, min(owed-float64(taken), owedAtFirst+perSecond*owedSeconds)
}

// less subtracts requests that succeeded at once.
func (r increase) less(quick int64) increase {
	r.Errors.Requests -= quick
	r.ClientErrors = min(r.ClientErrors, r.Errors.Requests-r.Errors.Bad)
	r.Durations = r.Durations.withoutQuick(quick)
	return r
}

// A poll is one kind of bad request on both sides, counted three ways, which differ if some requests may have been probes. Each count errs
// on its own safe side, so that probes can neither fail a canary nor prove it.
type poll struct{ shown, forHarm, forProof Sides }

func pollOf(increases []increase, count func(increase) Tally) (p poll) {
	for _, r := range increases {
		most, fewest := count(r), count(r.less(r.unsure))
		p.shown.add(r.Canary, fewest)
		forHarm, forProof := fewest, most
		if r.Canary {
			forHarm, forProof = most, fewest
		}
		p.forHarm.add(r.Canary, forHarm)
		if !r.mixed {
			p.forProof.add(r.Canary, forProof)
		}
	}
	return p
}
