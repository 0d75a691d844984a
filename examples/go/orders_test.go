package orders

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var cluster = []string{"--brokers", "3", "--topic", "orders"}

func connectProducer(t *testing.T, kafka kbroker) (send func(string)) {
	client, err := kgo.NewClient(kgo.SeedBrokers(kafka.Brokers()...), kgo.MetadataMinAge(100*time.Millisecond))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return func(order string) {
		record := &kgo.Record{Topic: "orders", Value: []byte(order)}
		if err := client.ProduceSync(context.Background(), record).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestALostAcknowledgementMakesNoSecondOrder(t *testing.T) {
	kafka := useKbroker(t, cluster...)
	kafka.Post("/api/faults", `{"api": "Produce", "effect": "drop_response", "topic": "orders"}`)
	connectProducer(t, kafka)("tea")
	kafka.Get("/api/wait/record?topic=orders&value_contains=tea")
	kafka.Get("/api/wait/no-more-records?topic=orders&count=1&within_ms=0")
}

func TestNoOrderIsLostWhenTheLeaderCrashes(t *testing.T) {
	kafka := useKbroker(t, cluster...)
	kafka.Post("/api/topics/orders/partitions/0/leader", `{"broker": 1}`)
	send := connectProducer(t, kafka)
	send("milk")
	kafka.Post("/api/brokers/1/crash", "")
	send("sugar")
	kafka.Get("/api/wait/records?topic=orders&count=2")
	kafka.Get("/api/wait/no-more-records?topic=orders&count=2&within_ms=0")
}
