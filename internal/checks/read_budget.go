package checks

import (
	"slices"
	"sync"
	"time"

	"github.com/serin-rollouts/serin/internal/judge"
)

// maxPodReadsOfAWorker is for all of its rollouts together, in a second.
const maxPodReadsOfAWorker = 300

// A podReader is a reader that calls pods through the API server.
type podReader interface {
	// podsToCall is how many its next reading would.
	podsToCall(view readyPods) int
}

// podReads are a rollout's readings within the last judge.ReadWindow, oldest first.
type podReads []podRead

type podRead struct {
	At   time.Time `json:"at"`
	Pods int       `json:"pods"`
}

// freeAt is when so many more pods may be called.
func (r podReads) freeAt(pods int) time.Time {
	for _, read := range slices.Backward(r) {
		if pods += read.Pods; pods > judge.MaxPodReads {
			return read.At.Add(judge.ReadWindow)
		}
	}
	return time.Time{}
}

func (r podReads) with(now time.Time, pods int) podReads {
	isOver := func(read podRead) bool { return now.Sub(read.At) >= judge.ReadWindow || read.At.After(now) }
	return append(slices.DeleteFunc(r, isOver), podRead{now, pods})
}

// A sharedBudget slows all readers by the same factor when they want more than it has.
// A canary that is new or looks bad asks for readings four to ten times as often as a calm one, and so keeps that lead.
type sharedBudget struct {
	perSecond float64

	mu     sync.Mutex
	wanted float64
}

var workerBudget = &sharedBudget{perSecond: maxPodReadsOfAWorker}

// ask replaces a reader's claim, in reads a second, and returns by how much to stretch its pause.
func (b *sharedBudget) ask(claim *float64, perSecond float64) (stretch float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.wanted, *claim = b.wanted-*claim+perSecond, perSecond
	return max(b.wanted/b.perSecond, 1)
}

// withinBudgets is the pause after a reading, given the one that its reader wants.
func (s *schedule) withinBudgets(wanted time.Duration) time.Duration {
	if s.pods == 0 {
		return wanted
	}
	wanted = max(wanted, judge.ShortestPause(s.pods))
	return time.Duration(float64(wanted) * workerBudget.ask(&s.claim, float64(s.pods)/wanted.Seconds()))
}
