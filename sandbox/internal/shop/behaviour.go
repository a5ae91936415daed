// Package shop is the sample service: how each of its tags behaves, and the handler that stands in for its process.
package shop

import (
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Port is the only port that the shop listens on.
const Port = 8080

// Pull is what the registry answers when asked for an image.
type Pull int

// The registry's answers.
const (
	Pulled Pull = iota
	NotFound
	Throttled
)

// Behaviour is how a container acts. The zero value runs for ever, and without fault.
type Behaviour struct {
	Version string
	Pull    Pull
	// Build tells apart the contents that one tag has had.
	Build string

	Crash      bool          // exits at start
	CrashAfter time.Duration // 0 is never
	OOMAfter   time.Duration // 0 is never
	Warmup     time.Duration // from start until /ready succeeds
	Linger     time.Duration // from deletion until it stops serving

	// ExtraCPU, in millicores, and ExtraMemory, in MiB, are used whatever it does. Unmeasured pods have no usage at all.
	ExtraCPU, ExtraMemory float64
	Unmeasured            bool

	relayPort int
	errorRate float64
	errorCode int
	// errorsAfter is how long it is healthy all the same.
	errorsAfter time.Duration
	orderRate   float64
	panicRate   float64
	hangRate    float64
	accessLog   bool
	noMetrics   bool
	maxRPS      float64 // 0 is no limit
	delay       time.Duration
	burn        time.Duration
}

// BehaviourOf reads a container's tag and environment. It reports false for any image but the shop's,
// which is known by its last path element so that a webhook may rewrite the registry.
func BehaviourOf(container corev1.Container) (Behaviour, bool) {
	reference, _, _ := strings.Cut(container.Image, "@")
	name, tag, _ := strings.Cut(path.Base(reference), ":")
	if name != "shop" {
		return Behaviour{}, false
	}
	b := ofTag(tag)
	for _, variable := range container.Env {
		b.override(variable.Name, variable.Value)
	}
	return b, true
}

func ofTag(tag string) Behaviour {
	// The EndpointSlice controller waits a second or more after a write that meets a stale cache.
	b := Behaviour{Version: tag, Linger: 3 * time.Second, errorCode: http.StatusInternalServerError}
	switch tag {
	case "v1", "v2", "v3":
	case "bad":
		b.errorRate = 0.5
	case "flaky":
		b.errorRate = 0.05
	case "panicky":
		b.panicRate = 0.5
	case "slow":
		b.delay = 300 * time.Millisecond
	case "hungry":
		b.burn = 8 * time.Millisecond
	case "crash":
		b.Crash = true
	case "unready":
		b.Warmup = 365 * 24 * time.Hour
	case "throttled":
		b.Pull = Throttled
	default:
		b.Pull = NotFound
	}
	return b
}

func (b *Behaviour) override(name, value string) {
	number, _ := strconv.ParseFloat(value, 64) // what is not a number turns the setting off
	settings := map[string]any{
		"BUILD": &b.Build, "ERROR_CODE": &b.errorCode, "RELAY_PORT": &b.relayPort,
		"ERROR_RATE": &b.errorRate, "PANIC_RATE": &b.panicRate, "HANG_RATE": &b.hangRate, "MAX_RPS": &b.maxRPS,
		"EXTRA_CPU": &b.ExtraCPU, "EXTRA_MEMORY": &b.ExtraMemory,
		"ACCESS_LOG": &b.accessLog, "NO_METRICS": &b.noMetrics, "UNMEASURED": &b.Unmeasured, "CRASH": &b.Crash,
		"DELAY_MS": &b.delay, "BURN_MS": &b.burn, "WARMUP_MS": &b.Warmup, "LINGER_MS": &b.Linger,
		"ERRORS_AFTER_MS": &b.errorsAfter, "ORDER_RATE": &b.orderRate,
		"CRASH_AFTER_MS": &b.CrashAfter, "OOM_AFTER_MS": &b.OOMAfter,
	}
	switch setting := settings[name].(type) {
	case *string:
		*setting = value
	case *bool:
		*setting = value != ""
	case *int:
		*setting = int(number)
	case *float64:
		*setting = number
	case *time.Duration:
		*setting = time.Duration(number * float64(time.Millisecond))
	}
}
