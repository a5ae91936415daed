package connect

import (
	"fmt"
	"io"
	"os"

	"github.com/serin-rollouts/serin/spec"
)

const maxSecretBytes = 1 << 20

// Secret reads the file, or else the variable. Its errors never hold the value.
func Secret(secret spec.Secret, getenv func(string) string) (string, error) {
	if secret.File == "" {
		if value := getenv(secret.Env); value != "" {
			return value, nil
		}
		return "", fmt.Errorf("the variable %s is not set", secret.Env)
	}
	file, err := os.Open(secret.File)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }() // it is only read
	value, err := io.ReadAll(io.LimitReader(file, maxSecretBytes))
	return string(value), err
}
