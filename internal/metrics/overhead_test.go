package metrics

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSlowScrapesOfAPodWithUsersAreNotTakenForItsRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, usersInEachScrape := range []int64{0, 1, 20} {
			for _, counted := range []int64{0, 1} {
				var scrapes atomic.Int64
				began := time.Now()
				found := risesWithScrapes(0, func() int64 {
					time.Sleep(time.Second) // on the test's own clock
					return scrapes.Add(1)*counted + usersInEachScrape*int64(time.Since(began)/time.Second)
				})
				assert.Equal(t, counted == 1, found, "with %d requests of users in each", usersInEachScrape)
			}
		}
	})
}

func TestOneRushOfUsersDoesNotDecideWhetherScrapesCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for rushAt := range time.Duration(15) {
			for _, counted := range []int64{0, 1} {
				var scrapes atomic.Int64
				began := time.Now()
				found := risesWithScrapes(0, func() int64 {
					time.Sleep(time.Second)
					requests := scrapes.Add(1)*counted + int64(time.Since(began)/time.Second)
					if time.Since(began) > rushAt*time.Second {
						requests += 50
					}
					return requests
				})
				assert.Equal(t, counted == 1, found, "with a rush in second %d", rushAt)
			}
		}
	})
}
