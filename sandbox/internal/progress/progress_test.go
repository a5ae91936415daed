package progress

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSlowBuildShowsWhatItIsCompiling(t *testing.T) {
	interval = 10 * time.Millisecond
	var log strings.Builder
	build := exec.Command("sh", "-c", "exec >&2; echo go: downloading k8s.io/api v1; sleep 1; echo fmt; echo k8s.io/api/core/v1; sleep 1")

	require.NoError(t, Run(build, "building shop", &log))

	assert.Regexp(t, `^building shop\n`, log.String())
	assert.Regexp(t, `building shop: \d+s, downloading k8s.io/api v1\n`, log.String())
	assert.Regexp(t, `building shop: \d+s, package 2 \(k8s.io/api/core/v1\)\n`, log.String())
}

func TestFailedBuildGivesTheCompilersMessages(t *testing.T) {
	build := exec.Command("sh", "-c", "exec >&2; echo fmt; echo main.go:3: undefined: x; exit 1")

	assert.EqualError(t, Run(build, "building shop", new(strings.Builder)), "building shop: exit status 1\nmain.go:3: undefined: x")
}
