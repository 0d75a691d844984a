package example;

import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.test.context.DynamicPropertyRegistry;
import org.springframework.test.context.DynamicPropertySource;

@SpringBootTest
class BillingTest {
    @RegisterExtension
    static final Kbroker kafka = Kbroker.start("--brokers", "3", "--topic", "orders", "--topic", "invoices");

    @DynamicPropertySource
    static void useKbroker(DynamicPropertyRegistry properties) {
        properties.add("spring.kafka.bootstrap-servers", kafka::bootstrapServers);
    }

    @BeforeEach
    void waitForTheListener() {
        kafka.get("/api/wait/consuming?group=billing");
    }

    @Test
    void aLostAcknowledgementMakesNoSecondInvoice() {
        kafka.post("/api/faults", """
                {"api": "Produce", "effect": "drop_response", "topic": "invoices"}""");
        kafka.post("/api/topics/orders/records", """
                {"value": "tea"}""");
        kafka.get("/api/wait/caught-up?group=billing");
        kafka.get("/api/wait/record?topic=invoices&value_contains=tea");
        kafka.get("/api/wait/no-more-records?topic=invoices&count=1&within_ms=0");
    }

    @Test
    void billingGoesOnWhenTheLeaderCrashes() {
        kafka.post("/api/topics/invoices/partitions/0/leader", """
                {"broker": 1}""");
        kafka.post("/api/topics/orders/records", """
                {"value": "milk"}""");
        kafka.get("/api/wait/records?topic=invoices");
        kafka.post("/api/brokers/1/crash");
        kafka.post("/api/topics/orders/records", """
                {"value": "sugar"}""");
        kafka.get("/api/wait/record?topic=invoices&value_contains=sugar");
        kafka.get("/api/wait/caught-up?group=billing");
    }
}
