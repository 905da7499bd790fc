package pmi

import (
	"context"
	"fmt"
	"strconv"
)

// Publish gives a name a value, of one word, which every rank can Lookup at once.
func (c *Client) Publish(ctx context.Context, name, value string) error {
	reply, err := c.call(ctx, fmt.Sprintf("publish_name service=%s port=%s", name, value), "publish_result")
	if err == nil && reply["info"] != "ok" {
		err = fmt.Errorf("PMI publish_name: %w", errRefused)
	}
	return err
}

// Lookup returns "" for a name that nobody has published.
func (c *Client) Lookup(ctx context.Context, name string) (string, error) {
	reply, err := c.call(ctx, "lookup_name service="+name, "lookup_result")
	return reply["port"], err
}

// Flag raises a flag of the whole job's, which every rank sees after the next Fence.
func (c *Client) Flag(ctx context.Context, key string, n int) error {
	_, err := c.call(ctx, fmt.Sprintf("put kvsname=%s key=%s value=%d", c.kvs, key, n), "put_result")
	return err
}

// Flagged returns a flag's number, or 0 if it cannot be found.
func (c *Client) Flagged(ctx context.Context, key string) int {
	text, _ := c.get(ctx, key)
	n, _ := strconv.Atoi(text)
	return n
}
