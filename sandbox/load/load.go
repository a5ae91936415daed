// Package load plays a service's users, and reports what they experienced.
package load

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// noVersion stands for an answer that did not come from the service, or for none at all.
const noVersion = "none"

// Report counts the answers.
type Report struct {
	Requests int `json:"requests"`
	// Failed counts everything but a 200.
	Failed int `json:"failed"`
	// Dropped is Failed without the 500s of a faulty version: what a rollout itself lost.
	Dropped int `json:"dropped"`
	// Versions is keyed by the X-Version header, and by "none" where there was none.
	Versions map[string]*Version `json:"versions"`
}

func (r Report) String() string {
	var versions []string
	for _, name := range slices.Sorted(maps.Keys(r.Versions)) {
		versions = append(versions, fmt.Sprintf("%s answered %d", name, r.Versions[name].Requests))
	}
	return fmt.Sprintf("%d requests: %d lost, %d failed by a faulty version (%s)",
		r.Requests, r.Dropped, r.Failed-r.Dropped, strings.Join(versions, ", "))
}

// Version counts the answers of one version.
type Version struct {
	Requests int `json:"requests"`
	// Codes is keyed by HTTP status, and by "0" for no answer.
	Codes map[string]int `json:"codes"`
	// First and Last are the times of its first and last answer, in Unix seconds.
	First float64 `json:"first"`
	Last  float64 `json:"last"`
}

type answer struct {
	version string
	code    int
}

// Run sends perSecond requests a second to url until ctx ends, and then waits for those in flight.
// host, unless empty, is their Host header.
func Run(ctx context.Context, url, host string, perSecond int) Report {
	report := Report{Versions: map[string]*Version{}}
	if perSecond <= 0 {
		return report
	}
	// A real Service picks a pod for each connection, so every request needs its own.
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 3 * time.Second}
	ticker := time.NewTicker(time.Second / time.Duration(perSecond))
	defer ticker.Stop()
	var mu sync.Mutex
	var inFlight sync.WaitGroup
	for {
		select {
		case <-ctx.Done():
			inFlight.Wait()
			return report
		case <-ticker.C:
			inFlight.Go(func() {
				got := ask(context.WithoutCancel(ctx), client, url, host)
				mu.Lock()
				defer mu.Unlock()
				report.count(got, time.Now())
			})
		}
	}
}

func ask(ctx context.Context, client *http.Client, url, host string) answer {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return answer{version: noVersion}
	}
	request.Host = host
	response, err := client.Do(request)
	if err != nil {
		return answer{version: noVersion}
	}
	// Only the status and the header are judged.
	_, _ = io.Copy(io.Discard, response.Body)
	_ = response.Body.Close()
	return answer{version: cmp.Or(response.Header.Get("X-Version"), noVersion), code: response.StatusCode}
}

func (r *Report) count(got answer, at time.Time) {
	seconds := float64(at.UnixMilli()) / 1e3
	version, seen := r.Versions[got.version]
	if !seen {
		version = &Version{Codes: map[string]int{}, First: seconds}
		r.Versions[got.version] = version
	}
	version.Last = seconds
	version.Codes[strconv.Itoa(got.code)]++
	version.Requests++
	r.Requests++
	if got.code == http.StatusOK {
		return
	}
	r.Failed++
	if versionsOwnFault := got.code == http.StatusInternalServerError && got.version != noVersion; !versionsOwnFault {
		r.Dropped++
	}
}
