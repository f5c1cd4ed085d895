import com.google.auth.oauth2.ComputeEngineCredentials;
import com.google.auth.oauth2.GoogleCredentials;
import com.google.auth.oauth2.IdTokenProvider;
import com.google.auth.oauth2.TokenVerifier;
import com.google.gson.Gson;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;

public class Client {
  static String tokenOf(GoogleCredentials credentials) throws IOException {
    return credentials.getRequestMetadata().get("Authorization").get(0).replace("Bearer ", "");
  }

  public static void main(String[] args) throws Exception {
    var credentials = GoogleCredentials.getApplicationDefault();
    var report = new HashMap<String, Object>();
    report.put("detected", credentials instanceof ComputeEngineCredentials);
    var compute = (ComputeEngineCredentials) credentials;
    report.put("project", compute.getProjectId());
    report.put("email", compute.getAccount());
    report.put("scopedToken", tokenOf(credentials.createScoped(System.getenv("SCOPE"))));

    var audience = System.getenv("AUDIENCE");
    if (!audience.isEmpty()) {
      var token = compute.idTokenWithAudience(audience, List.of(IdTokenProvider.Option.FORMAT_FULL));
      var verifier =
          TokenVerifier.newBuilder()
              .setAudience(audience)
              .setCertificatesLocation(System.getenv("OFFLINE_URL") + "/oauth2/v3/certs")
              .build();
      report.put("verifiedEmail", verifier.verify(token.getTokenValue()).getPayload().get("email"));
    }

    report.put("token", tokenOf(credentials));
    Thread.sleep(1000 * Long.parseLong(System.getenv("PAUSE")));
    report.put("laterToken", tokenOf(credentials));
    System.out.println(new Gson().toJson(report));
  }
}
