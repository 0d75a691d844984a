// exchange URL SCHEMA HEX...: prints the `writer` of each message, then a message of its own in hex.
package main

import (
	"context"
	"encoding/hex"
	"fmt"
	"os"

	"github.com/linkedin/goavro/v2"
	"github.com/twmb/franz-go/pkg/sr"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	ctx, client, header := context.Background(), must(sr.NewClient(sr.URLs(os.Args[1]))), new(sr.ConfluentHeader)
	for _, message := range os.Args[3:] {
		id, payload, err := header.DecodeID(must(hex.DecodeString(message)))
		check(err)
		value, _, err := must(goavro.NewCodec(must(client.SchemaByID(ctx, id)).Schema)).NativeFromBinary(payload)
		check(err)
		fmt.Println(value.(map[string]any)["writer"])
	}
	added := must(client.CreateSchema(ctx, "orders-value", sr.Schema{Schema: os.Args[2]}))
	prefix, codec := must(header.AppendEncode(nil, added.ID, nil)), must(goavro.NewCodec(added.Schema.Schema))
	fmt.Printf("%x\n", must(codec.BinaryFromNative(prefix, map[string]any{"writer": "go"})))
}
