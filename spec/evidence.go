package spec

import (
	"fmt"
	"strings"
)

// Witness is a source of evidence about a release.
type Witness string

// The witnesses.
const (
	WitnessMetrics         Witness = "metrics"
	WitnessLogs            Witness = "logs"
	WitnessMissingRequests Witness = "missing-requests"
	WitnessGateway         Witness = "gateway"
	WitnessCPU             Witness = "cpu"
	WitnessMemory          Witness = "memory"
)

// Evidence is what one witness has seen of both sides, in the pods that were read.
type Evidence struct {
	Witness Witness `json:"witness"`
	// Source names the metric or the log, and where it was read.
	Source string `json:"source"`
	// Summary gives the counts in words.
	Summary string `json:"summary"`
	Canary  Seen   `json:"canary"`
	Stable  Seen   `json:"stable"`
	// Failures are the canary's commonest answers that were errors or 4xx.
	Failures []FailedRequests `json:"failures,omitempty"`
	// LogKinds are up to three kinds of entry that the canary printed, and stable less often or never.
	LogKinds []LogKind `json:"logKinds,omitempty"`
}

// Seen is one side's counts. Each witness sets those that it has.
type Seen struct {
	Requests     int64 `json:"requests"`
	Errors       int64 `json:"errors"`
	ClientErrors int64 `json:"clientErrors,omitempty"`
	// Expected is how many requests its share would have given it.
	Expected   int64   `json:"expected,omitempty"`
	MeanMillis float64 `json:"meanMillis,omitempty"`
	// Traces counts panics and stack traces.
	Traces int64 `json:"traces,omitempty"`
	// Millicores and MemoryBytes are for one pod.
	Millicores  int64 `json:"millicores,omitempty"`
	MemoryBytes int64 `json:"memoryBytes,omitempty"`
}

// FailedRequests counts the answers with one status on one route. Route is empty if the witness has none, and its ids are masked.
type FailedRequests struct {
	Status string `json:"status"`
	Route  string `json:"route,omitempty"`
	Count  int64  `json:"count"`
}

// LogKind counts the log entries that read the same once their numbers, ids and quoted parts are masked.
type LogKind struct {
	Text   string `json:"text"`
	Canary int64  `json:"canary"`
	Stable int64  `json:"stable"`
}

// Answer gives "500 on /cart", or "500".
func (f FailedRequests) Answer() string {
	if f.Route == "" {
		return f.Status
	}
	return f.Status + " on " + f.Route
}

// Findings has a line for the failures, and one for each kind of log entry.
func (e Evidence) Findings() (lines []string) {
	var answers []string
	for _, failure := range e.Failures {
		answers = append(answers, fmt.Sprintf("%s (%d)", failure.Answer(), failure.Count))
	}
	if len(answers) > 0 {
		lines = append(lines, "the canary answered "+strings.Join(answers, ", "))
	}
	for _, kind := range e.LogKinds {
		lines = append(lines, fmt.Sprintf("%d in the canary's log, %d in stable's: %s", kind.Canary, kind.Stable, kind.Text))
	}
	return lines
}
