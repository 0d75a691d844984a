// kbroker for Go's testing package. It clears the broker before each test, and adds its timeline to a failure.
//
//	kafka := useKbroker(t, "--topic", "orders")

package orders

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
)

var kbrokerCommand = "kbroker serve --temp --test-controls --port 0 --json --exit-with-parent"

// The brokers that no test is using, by their flags. They last as long as the test binary.
var idleKbrokers = struct {
	sync.Mutex
	byFlags map[string][]kbroker
}{byFlags: map[string][]kbroker{}}

type kbroker struct {
	BootstrapServers string `json:"bootstrap_servers"`
	ConsoleURL       string `json:"console_url"`
	RegistryURL      string `json:"registry_url"`
	Token            string `json:"token"`
	t                testing.TB
}

// useKbroker gives the test a cleared broker of its own. It starts one only if none with these flags is idle,
// so parallel tests never share a broker.
func useKbroker(t testing.TB, flags ...string) kbroker {
	t.Helper()
	key := fmt.Sprintf("%q", flags)
	k, found := takeIdleKbroker(key)
	if !found {
		k = startKbroker(t, flags)
	}
	k.t = t
	t.Cleanup(func() {
		if !t.Failed() && !t.Skipped() {
			if _, err := k.call("GET", "/api/check", ""); err != nil { // a fault never fired
				t.Error(err)
			}
		}
		if t.Failed() {
			t.Logf("What happened in kbroker:\n%s", k.Get("/api/timeline"))
		}
		idleKbrokers.Lock()
		defer idleKbrokers.Unlock()
		idleKbrokers.byFlags[key] = append(idleKbrokers.byFlags[key], k)
	})
	k.Post("/api/start", "") // the last test may have left it crashed
	k.Post("/api/clear", "")
	k.Post("/api/timeline", "")
	return k
}

func (k kbroker) Brokers() []string {
	return strings.Split(k.BootstrapServers, ",")
}

// Get returns the answer. Like every request, it ends the test if it is refused or a wait times out.
func (k kbroker) Get(path string) []byte {
	k.t.Helper()
	return k.must(k.call("GET", path, ""))
}

func (k kbroker) Post(path, body string) []byte {
	k.t.Helper()
	return k.must(k.call("POST", path, body))
}

func (k kbroker) Delete(path string) []byte {
	k.t.Helper()
	return k.must(k.call("DELETE", path, ""))
}

func (k kbroker) must(answer []byte, err error) []byte {
	k.t.Helper()
	if err != nil {
		k.t.Fatal(err)
	}
	return answer
}

func (k kbroker) call(method, path, body string) ([]byte, error) {
	request, err := http.NewRequest(method, k.ConsoleURL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if k.Token != "" {
		request.Header.Set("Authorization", "Bearer "+k.Token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode < 300 {
		return io.ReadAll(response.Body)
	}
	refusal := struct{ Error string }{response.Status}
	_ = json.NewDecoder(response.Body).Decode(&refusal)
	return nil, fmt.Errorf("%s %s: %s", method, path, refusal.Error)
}

func takeIdleKbroker(key string) (k kbroker, found bool) {
	idleKbrokers.Lock()
	defer idleKbrokers.Unlock()
	if idle := idleKbrokers.byFlags[key]; len(idle) > 0 {
		k, idleKbrokers.byFlags[key], found = idle[0], idle[1:], true
	}
	return k, found
}

func startKbroker(t testing.TB, flags []string) (k kbroker) {
	t.Helper()
	words := append(strings.Fields(kbrokerCommand), flags...)
	command := exec.Command(words[0], words[1:]...)
	command.Stderr = os.Stderr
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		t.Fatalf("cannot run kbroker; install it, and put it on the PATH: %v", err)
	}
	defer output.Close()
	if err := json.NewDecoder(output).Decode(&k); err != nil {
		t.Fatalf("kbroker did not start; the cause is on standard error: %v", command.Wait())
	}
	return k
}
