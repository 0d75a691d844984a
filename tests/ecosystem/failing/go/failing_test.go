package orders

import "testing"

func TestMistake(t *testing.T) {
	kafka := useKbroker(t, "--user", "ann:secret")
	kafka.Post("/api/topics/typed/records", `{"value": 1}`)
	kafka.Post("/api/crash", "")
	t.Fatal("its own mistake")
}

func TestTypo(t *testing.T) {
	kafka := useKbroker(t, "--user", "ann:secret")
	kafka.Post("/api/topics/written/records", `{"value": 1}`)
	kafka.Get("/api/wait/records?topic=writen&timeout_ms=0")
}

func TestUnfired(t *testing.T) {
	useKbroker(t, "--user", "ann:secret").Post("/api/faults", `{"api": "EndTxn", "effect": "disconnect"}`)
}
