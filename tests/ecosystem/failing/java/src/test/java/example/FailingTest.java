package example;

import org.junit.jupiter.api.Assertions;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

class FailingTest {
    @RegisterExtension
    static final Kbroker kafka = Kbroker.start("--user", "ann:secret");

    @Test
    void mistake() {
        kafka.post("/api/topics/typed/records", "{\"value\": 1}");
        kafka.post("/api/crash");
        Assertions.fail("its own mistake");
    }

    @Test
    void typo() {
        kafka.post("/api/topics/written/records", "{\"value\": 1}");
        kafka.get("/api/wait/records?topic=writen&timeout_ms=0");
    }

    @Test
    void unfired() {
        kafka.post("/api/faults", "{\"api\": \"EndTxn\", \"effect\": \"disconnect\"}");
    }
}
