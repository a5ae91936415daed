// Command build is `go build -o OUTPUT PACKAGE` with progress reports, for the Makefile.
package main

import (
	"log"
	"os"
	"os/exec"

	"github.com/serin-rollouts/serin/sandbox/internal/progress"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("give the output file and the package")
	}
	if err := progress.Run(exec.Command("go", "build", "-v", "-o", os.Args[1], os.Args[2]), "building "+os.Args[1], os.Stderr); err != nil {
		log.Fatal(err)
	}
}
