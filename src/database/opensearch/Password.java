package dbassay;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.util.Base64;
import java.util.List;
import java.util.function.UnaryOperator;
import org.opensearch.OpenSearchSecurityException;
import org.opensearch.common.settings.Settings;
import org.opensearch.common.util.concurrent.ThreadContext;
import org.opensearch.core.common.io.stream.NamedWriteableRegistry;
import org.opensearch.core.rest.RestStatus;
import org.opensearch.core.transport.TransportResponse;
import org.opensearch.plugins.ActionPlugin;
import org.opensearch.plugins.NetworkPlugin;
import org.opensearch.plugins.Plugin;
import org.opensearch.rest.RestChannel;
import org.opensearch.rest.RestHandler;
import org.opensearch.rest.RestRequest;
import org.opensearch.transport.Transport;
import org.opensearch.transport.TransportInterceptor;
import org.opensearch.transport.TransportRequest;
import org.opensearch.transport.TransportRequestHandler;
import org.opensearch.transport.TransportRequestOptions;
import org.opensearch.transport.TransportResponseHandler;
import org.opensearch.transport.client.node.NodeClient;

/** Lets in only the clients and nodes that have the login. The pinned build has no security plugin. */
public final class Password extends Plugin implements ActionPlugin, NetworkPlugin, TransportInterceptor {
    private static final String PEER_HEADER = "dbassay-login";

    private final String login;
    private final byte[] expected;
    private ThreadContext context;

    /** The file `login` holds USER:PASSWORD. */
    public Password(Settings settings, Path config) throws IOException {
        login = "Basic " + Base64.getEncoder().encodeToString(Files.readAllBytes(config.resolve("login")));
        expected = login.getBytes(StandardCharsets.UTF_8);
    }

    private void check(String given) {
        if (given == null || !MessageDigest.isEqual(given.getBytes(StandardCharsets.UTF_8), expected)) {
            throw new OpenSearchSecurityException("wrong password", RestStatus.UNAUTHORIZED);
        }
    }

    // Deprecated in 3.5, which still calls it. A test sees a stranger refused.
    @SuppressWarnings("removal")
    @Override
    public UnaryOperator<RestHandler> getRestHandlerWrapper(ThreadContext unused) {
        return handler -> new RestHandler.Wrapper(handler) {
            @Override
            public void handleRequest(RestRequest request, RestChannel channel, NodeClient client) throws Exception {
                check(request.header("Authorization"));
                super.handleRequest(request, channel, client);
            }
        };
    }

    @Override
    public List<TransportInterceptor> getTransportInterceptors(NamedWriteableRegistry unused, ThreadContext context) {
        this.context = context;
        return List.of(this);
    }

    @Override
    public <T extends TransportRequest> TransportRequestHandler<T> interceptHandler(
            String action, String executor, boolean forced, TransportRequestHandler<T> handler) {
        return (request, channel, task) -> {
            check(context.getHeader(PEER_HEADER));
            handler.messageReceived(request, channel, task);
        };
    }

    @Override
    public AsyncSender interceptSender(AsyncSender sender) {
        return new AsyncSender() {
            @Override
            public <T extends TransportResponse> void sendRequest(
                    Transport.Connection connection, String action, TransportRequest request,
                    TransportRequestOptions options, TransportResponseHandler<T> handler) {
                ThreadContext.StoredContext before = context.newStoredContext(true);
                try (before) {
                    // A request that is made for another one has inherited the header.
                    if (context.getHeader(PEER_HEADER) == null) {
                        context.putHeader(PEER_HEADER, login);
                    }
                    sender.sendRequest(connection, action, request, options, handler);
                }
            }
        };
    }
}
