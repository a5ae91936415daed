package metrics

import (
	"context"
	"sync"
	"time"

	"github.com/serin-rollouts/serin/internal/kube"
)

func (s Search) countsScrapes(ctx context.Context, caller *kube.PodCaller, found Found) bool {
	counter := found.Family.Counter()
	return risesWithScrapes(found.Sample.Errors.Requests, func() int64 {
		series, _ := scrape(ctx, caller, s.Pod.Name, *found.Endpoint, names(found.Family)) // one that fails shows no rise
		tally, _ := counter.Count(series)
		return tally.Requests
	})
}

// risesWithScrapes reports whether each scrape adds a request. Serin's own would then prove a canary that no user calls.
// Taken wrongly for so, a quiet service needs several times as long for its proof.
func risesWithScrapes(before int64, scrape func() (requests int64)) bool {
	const inTurn = 3
	for range inTurn {
		after := scrape()
		if after <= before {
			return false
		}
		before = after
	}
	// Users' requests come unevenly, and can tip one trial either way. So two of three decide.
	trial := func() (rose bool) {
		rose, before = outrunsAPause(before, scrape)
		return rose
	}
	if first, second := trial(), trial(); first == second {
		return first
	}
	return trial()
}

// outrunsAPause compares many scrapes with as long a pause: where they are slow, even a quiet service has a request between any two.
func outrunsAPause(before int64, scrape func() (requests int64)) (outruns bool, after int64) {
	const atOnce = 16
	began := time.Now()
	var scraping sync.WaitGroup
	for range atOnce {
		scraping.Go(func() { scrape() })
	}
	scraping.Wait()
	took := time.Since(began)
	afterMany := scrape()
	time.Sleep(took)
	after = scrape()
	return after > afterMany && (afterMany-before)-(after-afterMany) > atOnce/2, after
}
