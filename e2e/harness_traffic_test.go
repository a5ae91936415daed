package e2e

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"slices"
	"strconv"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/sandbox/load"
)

const usualLoad = 100

func runLoadCommand(s *shop, perSecond int, url string, ownFlags ...string) (stop func() load.Report) {
	s.Helper()
	generator := func(flags ...string) *exec.Cmd {
		args := slices.Concat(cluster.loadCommand[1:], ownFlags, []string{"-rps", strconv.Itoa(perSecond)})
		return exec.Command(cluster.loadCommand[0], append(append(args, flags...), url)...)
	}
	s.eventually("the node sends to the Service", func() bool {
		var report load.Report
		output, err := generator("-for", "200ms").Output()
		return err == nil && json.Unmarshal(output, &report) == nil && report.Requests > 0 && report.Versions["none"] == nil
	})
	var output bytes.Buffer
	running := generator("-for", (4 * patience).String())
	running.Stdout = &output
	require.NoError(s, running.Start())
	return func() (report load.Report) {
		require.NoError(s, running.Process.Signal(syscall.SIGTERM))
		require.NoError(s, running.Wait())
		require.NoError(s, json.Unmarshal(output.Bytes(), &report))
		return report
	}
}
